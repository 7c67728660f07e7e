// Turns the events that the user chose into the events and rings of a recording.
#pragma once

#include "session/record_options.h"

namespace prof {

// Mapping and task records have rings of their own, so a flood of samples cannot push them out, and a sample ring's
// loss is a loss of samples.
enum RingFamily : size_t { kSampleRings = 0, kSideBandRings = 1, kTraceRings = 2 };

// What an event and its twin copy of the stack, in `auto` mode.
inline constexpr u32 kLargeStackCopy = 32 << 10;
inline constexpr u32 kSmallStackCopy = 2 << 10;

// Of the twin that takes over when hits come too fast. A prime, so that it does not keep step with a program's loops.
inline constexpr u64 kSparsePeriod = 61;

inline bool is_sparse_twin(const EventSpec& spec) {
  return spec.twin_of && !spec.attr.freq && !is_clock(spec.attr) && spec.attr.sample_period == kSparsePeriod;
}

struct SamplingPlan {
  std::vector<EventSpec> specs;  // the user's, then any twins of theirs, then the side band's
  std::vector<RingPlan> rings;   // by RingFamily
};

// Samples per second on a busy CPU; a guess, for an event that is not sampled by time.
u64 expected_rate(const Attr& attr);

// Makes the side band's event one of every CPU, whatever the target.
void watch_whole_machine(EventSpec& side_band);

// Whether it leads a group or is in one.
bool is_grouped(std::span<const EventSpec> specs, size_t index);
// How many rings each family has.
size_t count_rings(const Target& target);

// The events with their rates and the fields of their samples. One that already has a ring is left as it is.
std::vector<EventSpec> with_sampling(std::vector<EventSpec> specs, const SamplingOptions& options);

// `shares_rings` if the true target is only a part of what `target` sees.
SamplingPlan plan_sampling(std::vector<EventSpec> specs, const SamplingOptions& options, const Target& target,
                           bool shares_rings = false);

// The attr of an event whose copies have been turned into chains.
Attr unwound_attr(Attr attr);

}  // namespace prof
