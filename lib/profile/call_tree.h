// A tree of callers or of callees over some stacks, in which functions that are called the same are one.
#pragma once

#include "profile/frame_walk.h"
#include "profile/prefix_tree.h"

namespace prof {

struct CallSteps {
  using Cursor = FrameWalk;
  struct Label {
    const FunctionName* name = nullptr;
    bool inlined = false;

    auto key() const { return std::pair(name, inlined); }
    bool operator==(const Label&) const = default;
    bool operator<(const Label& other) const {
      return std::tie(name->full, name->in_kernel, inlined) <
             std::tie(other.name->full, other.name->in_kernel, other.inlined);
    }
  };

  Label advance(FrameWalk& walk) const {
    if (walk.done()) return {};
    const std::optional<LocationId> location = walk.location();
    if (const FunctionName* name = location ? names.of_sole_frame(*location) : nullptr) {
      walk.leave_location();
      return {name, false};
    }
    const ShownFrame frame = walk.next(profile);
    return {&frame.name(names), frame.inlined};
  }

  const Profile& profile;
  const FunctionNames& names;
};

using CallTree = PrefixTree<CallSteps>;

}  // namespace prof
