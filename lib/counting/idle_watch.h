// How much of each period whole CPUs were idle. Their clock events count that time too, unlike a task's or a cgroup's.
#pragma once

#include <map>

#include "counting/readings.h"

namespace prof {

// /proc/stat gives idle time in hundredths of a second, which says little of a shorter period.
inline constexpr u64 kShortestIdlePeriodNs = 50'000'000;

// Whether the event is a clock that, opened on a CPU, runs while that CPU is idle.
bool counts_idle_time(const EventSpec& spec);

class IdleWatch {
 public:
  // Reads nothing from the machine unless it is `wanted`.
  IdleWatch(bool wanted, Roots roots) : wanted_(wanted), roots_(std::move(roots)) {}

  // Ends a period and begins the next.
  void mark(u64 now_ns);
  // Sets the idle share of `readings`, which are what the counters gained in the last period. If they `may_pause`,
  // those that did get none, as the idle time of the pauses is not known.
  void apply(std::span<const CountedEvent> events, std::span<Reading> readings, bool may_pause) const;

 private:
  struct Mark {
    u64 time_ns = 0;
    std::map<int, u64> idle_ns;  // by online CPU
  };

  bool wanted_;
  Roots roots_;
  Mark start_;
  Mark end_;
};

}  // namespace prof
