// Reading every counter, and scaling what was read for multiplexing.
#pragma once

#include "counting/period.h"
#include "events/event_set.h"

namespace prof {

struct Reading {
  size_t event = 0;
  Scope scope;
  CounterValue value;
  std::optional<double> idle_share = 0;  // see Count::idle_ns
};

// In the set's order. An unsupported event reads as zeros wherever it was planned.
Result<std::vector<Reading>> read_counters(const EventSet& set, const EventPlan& plan);

// What each counter gained since `earlier`, which is from the same set, or empty.
std::vector<Reading> readings_since(std::vector<Reading> now, std::span<const Reading> earlier);

// One count for each reading. Counters are scaled one by one, since each has its own running share.
std::vector<Count> scale_readings(std::span<const CountedEvent> events, std::span<const Reading> readings);

Count& operator+=(Count& sum, const Count& part);
// For a finished sum: a CPU or thread that never had a counter is taken to have counted at the rate of the rest.
void estimate_starved_parts(Count& sum);
// Tells of the rows that rest on much of that, or that had no counter at all.
std::optional<Notice> explain_starved_counts(const Period& period);

}  // namespace prof
