// The tracepoints that triggers stand for, and whose hits count under -G.
#pragma once

#include "events/catalog.h"
#include "events/plan.h"
#include "flight/trigger_syntax.h"

namespace prof {

inline constexpr std::string_view kOomTracepoint = "oom:mark_victim";

struct WatchedTracepoint {
  std::string trigger;
  EventSpec spec;
  // If there are any, a hit counts only if the OOM killer has taken a process of one of them.
  std::vector<Cgroup> victim_in;
};

// Adds a notice for each that the machine lacks.
std::vector<WatchedTracepoint> find_tracepoints(std::span<const ParsedTrigger> triggers,
                                                std::span<const Cgroup> cgroups, clockid_t clock, EventCatalog& catalog,
                                                std::vector<Notice>& notices);

// They share one ring on each CPU. The plan's events are in the same order.
Result<EventPlan> plan_tracepoints(std::span<const WatchedTracepoint> tracepoints, const CpuList& online);

}  // namespace prof
