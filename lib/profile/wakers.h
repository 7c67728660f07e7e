// Joins the stack of a wait to that of whatever ended it, with a made-up frame between them that says what that was.
#pragma once

#include "profile/profile.h"

namespace prof {

// The binary of those frames.
inline constexpr std::string_view kWakerMarkImage = "[waker]";
inline constexpr std::string_view kNotWokenMark = "[no wake-up recorded]";

// Either way the state's frame stays the innermost, and the waiter's frames are read first.
enum class WakerSide : u8 {
  None,
  Callers,  // for views that go from a wait outwards
  Callees,  // for flame graphs
};

// They are kept apart until the filters and the quality summary have seen the waits' own stacks.
struct WakerStacks {
  struct Waker {
    std::string mark;
    std::vector<LocationId> frames;  // innermost first
    bool cut = false;
  };
  std::vector<Waker> wakers;
  std::vector<std::pair<StackId, u32>> waits;  // a stack that is only of waits with one of `wakers`
};

void join_wakers(Profile& profile, const WakerStacks& stacks, WakerSide side);

bool has_wakers(const Profile& profile);

// Of a stack that may have been joined on the side of its callers.
struct SplitStack {
  std::span<const LocationId> waiter;
  std::optional<LocationId> mark;
  std::span<const LocationId> waker;
};
SplitStack split_at_waker(const Profile& profile, StackId stack);

}  // namespace prof
