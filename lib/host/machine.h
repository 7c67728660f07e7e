// What kind of machine this is.
#pragma once

#include "base/types.h"
#include "host/roots.h"

namespace prof {

// What cannot be found out is empty or 0.
struct Machine {
  std::string hostname;
  std::string kernel_release;
  std::string architecture;
  std::string cpu_description;
  std::string cpu_id;  // "GenuineIntel,6,85,4" on x86: vendor, family, model and stepping. On Arm, midr_el1.
  u32 possible_cpus = 0;
  u64 memory_kb = 0;
};

Machine describe_machine(const Roots& roots);

}  // namespace prof
