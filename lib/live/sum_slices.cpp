#include "live/sum_slices.h"

#include "capture/tally.h"
#include "profile/profile_tables.h"
#include "profile/stack_roots.h"

namespace prof {
namespace {

class SliceSum {
 public:
  explicit SliceSum(Profile& sum) : sum_(sum) {}

  void add(const Profile& slice) {
    const auto images = renumber(slice.images, [&](const Profile::Binary& binary) {
      const auto [id, added] = image_ids_.try_emplace(identity_of(binary.image), images_.size());
      if (added) images_.push_back(binary.image);
      return id->second;
    });
    const auto locations = renumber(slice.locations, [&](const Profile::Location& location) {
      return tables_.location({images[location.image], location.offset});
    });
    std::vector<LocationId> path;
    const auto stacks = renumber(slice.stacks, [&](const Profile::Stack& stack) {
      path.resize(stack.size);
      for (u32 at = 0; at < stack.size; ++at) path[at] = locations[slice.stack_locations[stack.first + at]];
      return tables_.stack(path, stack.end);
    });
    const auto threads = renumber(slice.threads, [&](const Profile::Thread& thread) { return tables_.thread(thread); });
    const auto cgroups = renumber(slice.cgroups, [&](const std::string& cgroup) { return tables_.cgroup(cgroup); });
    for (Profile::Entry entry : slice.entries) {
      entry.thread = threads[entry.thread];
      entry.cgroup = cgroups[entry.cgroup];
      entry.stack = stacks[entry.stack];
      sum_.entries.push_back(entry);
      sum_.events[entry.event].total += entry.weight;
    }
    add_losses(sum_.lost, slice.lost);
  }

  std::span<const Image> images() const { return images_; }

 private:
  template <typename Item, typename NewId>
  static std::vector<u32> renumber(const std::vector<Item>& items, NewId new_id) {
    std::vector<u32> ids(items.size());
    std::ranges::transform(items, ids.begin(), new_id);
    return ids;
  }

  Profile& sum_;
  ProfileTables tables_{sum_};
  std::vector<Image> images_;
  absl::flat_hash_map<std::string, ImageId> image_ids_;
};

}  // namespace

Profile sum_slices(std::span<const LaneSlice> slices, std::vector<Profile::Event> events, NameCache& names) {
  Profile profile{.events = std::move(events)};
  SliceSum sum(profile);
  for (const LaneSlice& slice : slices) sum.add(slice.counts);
  names.name(profile, sum.images());
  judge_walked_stacks(profile);
  return profile;
}

}  // namespace prof
