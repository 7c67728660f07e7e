// Performance monitoring units, as sysfs describes them.
#pragma once

#include <vector>

#include "base/types.h"
#include "host/cpus.h"

namespace prof {

struct Pmu {
  std::string name;
  u32 type = 0;
  std::string directory;
};

// Sorted by name.
std::vector<Pmu> list_pmus(const Roots& roots);

}  // namespace prof
