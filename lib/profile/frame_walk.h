// The frames that a stack is shown as, in every view and export.
//
// Each address gives its inlined functions and its real one. A stack that does not reach its root has one more frame
// at its outer end, named "[cut]".
#pragma once

#include <optional>

#include "profile/function_names.h"

namespace prof {

enum class Toward : u8 { Callers, Callees };

// One frame of a stack: of its `location`th address, counted from the sampled one, the `frame`th from the innermost.
struct StackPosition {
  u32 location = 0;
  u32 frame = 0;
};

inline const FunctionName kCutName{"[cut]", "[cut]"};

struct ShownFrame {
  std::optional<FunctionId> function;  // the mark of a cut has none
  bool inlined = false;

  const FunctionName& name(const FunctionNames& names) const { return function ? names.of(*function) : kCutName; }
};

// A tree keeps one for each of its stacks, so it is small, and is handed its Profile again at each step.
class FrameWalk {
 public:
  // From `start` on, or over the whole stack.
  FrameWalk(const Profile& profile, StackId stack, Toward toward, std::optional<StackPosition> start = std::nullopt)
      : outward_(toward == Toward::Callers), cut_(is_cut(profile.stacks[stack].end)) {
    const std::span<const LocationId> locations = profile.locations_of(stack);
    const auto size = static_cast<u32>(locations.size());
    const u32 first = start ? start->location : outward_ ? 0 : size - 1;
    location_ = &locations[first];
    locations_left_ = outward_ ? size - first : first + 1;
    if (!start) return;
    const u32 passed = outward_ ? start->frame : profile.locations[*location_].frame_count - 1 - start->frame;
    frames_passed_ = passed & kFrameBits;
    cut_ = cut_ && (outward_ || (first + 1 == size && passed == 0));
  }

  bool done() const { return locations_left_ == 0 && !cut_; }

  ShownFrame next(const Profile& profile) {
    if (at_cut()) {
      leave_location();
      return {};
    }
    const Profile::Location& location = profile.locations[*location_];
    const u32 last = location.frame_count - 1;
    const u32 frame = outward_ ? frames_passed_ : last - frames_passed_;
    if (frames_passed_++ == last) leave_location();
    return {profile.frames[location.first_frame + frame].function, frame != last};
  }

  // To go an address at a time: that of the next frame, which the mark of a cut lacks.
  std::optional<LocationId> location() const { return at_cut() ? std::nullopt : std::optional(*location_); }
  void leave_location() {
    if (at_cut()) {
      cut_ = false;
      return;
    }
    frames_passed_ = 0;
    if (--locations_left_ > 0) location_ += outward_ ? 1 : -1;
  }

 private:
  static constexpr u32 kFrameBits = 0x3fff'ffff;

  bool at_cut() const { return cut_ && (!outward_ || locations_left_ == 0); }

  const LocationId* location_ = nullptr;
  u32 locations_left_ = 0;      // with that one
  u32 frames_passed_ : 30 = 0;  // of that one
  bool outward_ : 1;
  bool cut_ : 1;  // and its mark is still to come
};

}  // namespace prof
