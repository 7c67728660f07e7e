// Where the kernel's file systems are. Tests point these at fixtures.
#pragma once

#include <string>

namespace prof {

struct Roots {
  std::string sys = "/sys";
  std::string proc = "/proc";
};

}  // namespace prof
