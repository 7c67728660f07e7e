// Triggers on tracepoints: each hit writes a sample to a one-page ring, which wakes a poll.
#pragma once

#include "flight/trigger_source.h"
#include "flight/trigger_syntax.h"

namespace prof {

// Adds a notice for each tracepoint that is missing or does not open. A filter that the kernel refuses is an error.
Result<TriggerSources> open_tracepoint_sources(std::span<const ParsedTrigger> triggers, std::span<const Cgroup> cgroups,
                                               clockid_t clock, Kernel& kernel, const Roots& roots,
                                               std::vector<Notice>& notices);

}  // namespace prof
