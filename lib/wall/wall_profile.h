// Reads a recording of wall time into a Profile with one event for each cgroup, whose periods are nanoseconds.
//
// A wait needs its two ends in order, so one thread reads, and sorts a round at a time. Memory grows with the rate of
// switches and the number of threads and stacks, not with the length of the recording.
#pragma once

#include "profile/profile.h"
#include "samples/load_options.h"
#include "samples/reading_context.h"

namespace prof {

bool records_wall_time(const Recording& recording);

struct WallCounts {
  Profile profile;  // its locations have no frames yet, and its waits no causes
  std::vector<Profile::Entry> stackless;
};

// `empty` has the slices.
Result<WallCounts> count_wall_time(const ReadingContext& context, const LoadOptions& options, const Profile& empty);
// Once the locations are named.
Profile finish_wall_profile(WallCounts counts);

}  // namespace prof
