// The recorder's warnings that a report knows by their text, to say them in its own way. Recordings hold that text.
#pragma once

#include <string_view>

namespace prof {

inline constexpr std::string_view kKernelHiddenNotice = "kernel time is not shown: only user space is measured";
inline constexpr std::string_view kClockFallbackEnding = ", so cpu-clock is sampled instead";

}  // namespace prof
