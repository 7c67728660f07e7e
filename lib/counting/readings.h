// Reading every counter, and scaling what was read for multiplexing.
#pragma once

#include "counting/period.h"
#include "events/event_set.h"

namespace prof {

struct Reading {
  size_t event = 0;
  Scope scope;
  CounterValue value;
};

// In the set's order. An unsupported event reads as zeros wherever it was planned.
Result<std::vector<Reading>> read_counters(const EventSet& set, const EventPlan& plan);

// What each counter gained since `earlier`, which is from the same set, or empty.
std::vector<Reading> readings_since(std::vector<Reading> now, std::span<const Reading> earlier);

// One count for each reading. Counters are scaled one by one, since each has its own running share.
std::vector<Count> scale_readings(std::span<const CountedEvent> events, std::span<const Reading> readings);

Count& operator+=(Count& sum, const Count& part);

}  // namespace prof
