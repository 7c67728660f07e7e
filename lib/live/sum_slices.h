// Adds the slices of a window up to one named Profile.
#pragma once

#include "live/name_cache.h"

namespace prof {

// `events` are those that the slices' entries count, and get their totals here.
Profile sum_slices(std::span<const LaneSlice> slices, std::vector<Profile::Event> events, NameCache& names);

}  // namespace prof
