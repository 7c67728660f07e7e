// The names of system calls, and which span each number is timed under.
#pragma once

#include <array>

#include "base/result.h"

namespace prof {

// What the kernel's programs know of one system call number.
struct SystemCallRoute {
  enum Trait : u16 {
    kTimed = 1,
    kStartsProgram = 2,  // on success it returns 0 in a new task or program, which was not seen to enter it
    kHasNoResult = 4,    // what it seems to return is a register of the code that a signal interrupted
  };
  u16 span = 0;
  u16 traits = 0;
};

struct SystemCallRoutes {
  // All numbers from the last on share its route.
  static constexpr u32 kNumbers = 1024;

  std::vector<std::string> names;  // of the spans
  // By number, and then again for 32-bit programs. A call that has one name in both has one span.
  std::array<SystemCallRoute, size_t{2} * kNumbers> routes{};
};

// No names means all. A name that this architecture lacks is an error.
Result<SystemCallRoutes> route_system_calls(std::span<const std::string> wanted, size_t first_span);

}  // namespace prof
