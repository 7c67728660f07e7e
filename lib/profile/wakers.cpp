#include "profile/wakers.h"

#include <algorithm>
#include <map>

#include "profile/frame_walk.h"

namespace prof {
namespace {

bool is_waker_image(const Profile::Binary& binary) {
  return binary.image.kind == Image::Kind::Unmapped && binary.image.path == kWakerMarkImage;
}

class WakerMarks {
 public:
  explicit WakerMarks(Profile& profile) : profile_(profile), image_(static_cast<ImageId>(profile.images.size())) {
    profile.images.push_back({{.path = std::string(kWakerMarkImage)}, std::string(kWakerMarkImage)});
  }

  LocationId named(const std::string& text) {
    const auto [found, added] = made_.try_emplace(text, static_cast<LocationId>(profile_.locations.size()));
    if (added) {
      profile_.locations.push_back({image_, made_.size(), static_cast<u32>(profile_.frames.size()), 1});
      profile_.frames.push_back({static_cast<FunctionId>(profile_.functions.size())});
      profile_.functions.push_back({text, image_, made_.size()});
    }
    return found->second;
  }

 private:
  Profile& profile_;
  const ImageId image_;
  std::map<std::string, LocationId> made_;
};

}  // namespace

void join_wakers(Profile& profile, const WakerStacks& stacks, WakerSide side) {
  WakerMarks marks(profile);
  std::vector<LocationId> joined;
  for (const auto& [id, index] : stacks.waits) {
    const WakerStacks::Waker& waker = stacks.wakers[index];
    const std::span<const LocationId> wait = profile.locations_of(id);
    Profile::Stack& stack = profile.stacks[id];
    const auto add_inner = [&](std::span<const LocationId> frames, bool cut) {
      joined.insert(joined.end(), frames.begin(), frames.end());
      if (cut) joined.push_back(marks.named(kCutName.full));
      joined.push_back(marks.named(waker.mark));
    };
    joined = {wait.front()};
    if (side == WakerSide::Callers) {
      add_inner(wait.subspan(1), is_cut(stack.end));
      joined.insert(joined.end(), waker.frames.begin(), waker.frames.end());
      stack.end = waker.cut ? StackEnd::TooDeep : StackEnd::Root;
    } else {
      add_inner(waker.frames, waker.cut);
      joined.insert(joined.end(), wait.begin() + 1, wait.end());
    }
    stack.first = profile.stack_locations.size();
    stack.size = static_cast<u32>(joined.size());
    profile.stack_locations.insert(profile.stack_locations.end(), joined.begin(), joined.end());
  }
}

bool has_wakers(const Profile& profile) { return std::ranges::any_of(profile.images, is_waker_image); }

SplitStack split_at_waker(const Profile& profile, StackId stack) {
  const std::span<const LocationId> all = profile.locations_of(stack);
  const auto is_mark = [&](LocationId id) { return is_waker_image(profile.images[profile.locations[id].image]); };
  const auto first = std::ranges::find_if(all, is_mark);
  if (first == all.end()) return {all};
  // The mark of a cut may come before it.
  const auto waker = std::find_if_not(first, all.end(), is_mark);
  return {{all.begin(), first}, *(waker - 1), {waker, all.end()}};
}

}  // namespace prof
