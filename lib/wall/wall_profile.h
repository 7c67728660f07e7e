// Reads a recording of wall time into a Profile with one event for each cgroup, whose periods are nanoseconds.
//
// A wait needs its two ends in order, so one thread reads, and sorts a round at a time. Memory grows with the rate of
// switches and the number of threads and stacks, not with the length of the recording.
#pragma once

#include "profile/wakers.h"
#include "samples/scan.h"
#include "wall/wall_moment.h"

namespace prof {

bool records_wall_time(const Recording& recording);
bool records_wakers(const Recording& recording);

// It fills `wakers`, if that is given, and likewise `moments` with all that the entries are sums of, in no order.
Result<Profile> load_wall_profile(Scan& scan, WakerStacks* wakers = nullptr,
                                  std::vector<WallMoment>* moments = nullptr);

}  // namespace prof
