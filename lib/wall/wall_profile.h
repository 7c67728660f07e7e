// Reads a recording of wall time into a Profile with one event for each cgroup, whose periods are nanoseconds.
//
// A wait needs its two ends in order, so one thread reads, and sorts a round at a time. Memory grows with the rate of
// switches and the number of threads and stacks, not with the length of the recording.
#pragma once

#include "profile/wakers.h"
#include "samples/scan.h"
#include "wall/thread_intervals.h"
#include "wall/wall_moment.h"

namespace prof {

bool records_wall_time(const Recording& recording);
bool records_wakers(const Recording& recording);

// For a recording that has wall time only to explain its timed calls.
struct WallScope {
  const ThreadIntervals* within = nullptr;  // null: each thread's whole life
  std::function<Status()> count_more;       // adds events and entries of its own, before the Profile is named
};

// It fills `wakers`, if that is given, and likewise `moments` with all that the entries are sums of, in no order.
Result<Profile> load_wall_profile(Scan& scan, WakerStacks* wakers = nullptr, std::vector<WallMoment>* moments = nullptr,
                                  const WallScope& scope = {});

}  // namespace prof
