// Turns the events that the user chose into the events and rings of a recording.
#pragma once

#include "capture/record_options.h"

namespace prof {

// Mapping and task records have rings of their own, so a flood of samples cannot push them out, and a sample ring's
// loss is a loss of samples.
enum RingFamily : size_t { kSampleRings = 0, kSideBandRings = 1, kTraceRings = 2 };

struct SamplingPlan {
  std::vector<EventSpec> specs;  // the user's, then any twins of theirs, then the side band's
  std::vector<RingPlan> rings;   // by RingFamily
};

// Samples per second on a busy CPU; a guess, for an event that is not sampled by time.
u64 expected_rate(const Attr& attr);

// Makes the side band's event one of every CPU, whatever the target.
void watch_whole_machine(EventSpec& side_band);

// An event that already has a ring is left as it is.
SamplingPlan plan_sampling(std::vector<EventSpec> specs, const SamplingOptions& options, const Target& target);

}  // namespace prof
