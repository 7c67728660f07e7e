// Turns an Intel PT event, and any others beside it, into the events and rings of a recording.
#pragma once

#include "events/catalog.h"
#include "pt/trace_info.h"
#include "session/sampling_plan.h"

namespace prof {

struct TracePlan {
  SamplingPlan sampling;
  std::optional<PtTraceInfo> info;  // none without an Intel PT event; its clock is not known until a ring is mapped
  std::vector<Notice> notices;
};

// Without an Intel PT event, it is plan_sampling.
Result<TracePlan> plan_tracing(std::vector<EventSpec> specs, const SamplingOptions& options, const Target& target,
                               EventCatalog& catalog);

// The trace's event is opened with no sample ids, but perf reads a file only if all of its events have the same ones.
Attr stored_trace_attr(Attr opened, const Attr& side_band);

// The constants in a ring's first page.
TscConversion read_tsc_conversion(const perf_event_mmap_page& control);

}  // namespace prof
