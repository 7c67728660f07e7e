// Where the running kernel and its modules are in memory.
#pragma once

#include <optional>
#include <vector>

#include "base/types.h"
#include "host/roots.h"

namespace prof {

struct KernelAnchor {
  std::string symbol;  // "_text", or "_stext" where that is not listed
  u64 address = 0;
};

// Reads only the start of kallsyms. Empty when addresses are hidden from this user.
std::optional<KernelAnchor> read_kernel_anchor(const Roots& roots);

struct KernelModule {
  std::string name;
  u64 start = 0;  // of its text
  u64 size = 0;   // never reaches into the next module
};

// By address. Empty when addresses are hidden from this user.
std::vector<KernelModule> read_kernel_modules(const Roots& roots);

}  // namespace prof
