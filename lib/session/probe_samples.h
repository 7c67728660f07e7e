// Samples at the hits of probes. The program at the probe asks a BPF output event for each.
#pragma once

#include "hooks/probe_events.h"
#include "session/record_options.h"

namespace prof {

// Null if `specs` has no probe. Those that it has become events that can be sampled.
Result<std::unique_ptr<ProbeEvents>> plan_probe_samples(std::vector<EventSpec>& specs, const RecordOptions& options,
                                                        Target target, Kernel& kernel, const Roots& roots);

// `events` were opened from those specs, and must stay in place.
Status take_probe_samples(ProbeEvents& probes, const EventSet& events);

}  // namespace prof
