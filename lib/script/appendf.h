// Formatting onto the end of a string.
#pragma once

#include <fmt/core.h>
// Clang mangles the function behind fmt::format_to differently from the GCC that built libfmt, so it needs its own
// copy.
#ifdef __clang__
#include <fmt/format.h>
#endif

#include <iterator>
#include <string>

namespace prof {

template <typename... Args>
void appendf(std::string& out, fmt::format_string<Args...> format, Args&&... args) {
  fmt::format_to(std::back_inserter(out), format, std::forward<Args>(args)...);
}

// As printf's %#x, which gives zero no prefix.
inline std::string c_hex(unsigned long long value) { return value == 0 ? "0" : fmt::format("{:#x}", value); }

}  // namespace prof
