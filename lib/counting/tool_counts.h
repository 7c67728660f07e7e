// Gives duration_time, user_time and system_time their values.
#pragma once

#include "base/result.h"
#include "counting/period.h"

namespace prof {

// `rusage_matches`: the command's times cover the same tasks and time as the counters.
void fill_tool_counts(Period& period, bool rusage_matches);
std::optional<Notice> explain_tool_counts(std::span<const CountedEvent> events, bool rusage_matches);

}  // namespace prof
