#include "live/sum_slices.h"

#include "profile/merge.h"
#include "profile/profile_tables.h"

namespace prof {

Profile sum_slices(std::span<const LaneSlice> slices, std::vector<Profile::Event> events, NameCache& names) {
  ProfileMerger merger;
  for (const LaneSlice& slice : slices) merger.add(slice.counts, {});
  Profile profile = std::move(merger).finish();
  profile.events = std::move(events);
  sum_event_totals(profile);
  std::vector<Image> images;
  for (Profile::Binary& binary : std::exchange(profile.images, {})) images.push_back(std::move(binary.image));
  names.name(profile, images);
  return profile;
}

}  // namespace prof
