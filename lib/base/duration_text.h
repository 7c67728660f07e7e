// A length of time as people read it.
#pragma once

#include <string>

#include "base/types.h"

namespace prof {

// With three digits, or all whole seconds: "870 ns", "1.25 us", "310 ms", "1200 s".
std::string format_duration(u64 ns);

}  // namespace prof
