// Reads a recording of wall time into a Profile with one event for each cgroup, whose periods are nanoseconds.
//
// A wait needs its two ends in order, so one thread reads, and sorts a round at a time. Memory grows with the rate of
// switches and the number of threads and stacks, not with the length of the recording.
#pragma once

#include "samples/scan.h"

namespace prof {

bool records_wall_time(const Recording& recording);

Result<Profile> load_wall_profile(Scan& scan);

}  // namespace prof
