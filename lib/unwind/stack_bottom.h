// Tells a walk that has run out of stack from one that has lost its way.
//
// A fiber's first function was never called. Whatever switched to it left a zero or a trampoline for its return
// address, or called it from a few instructions with no table. A wrong table or an overwritten frame can look the same,
// but then the stack goes on: other return addresses lie just above, or the frame pointer points there.
#pragma once

#include "unwind/stack_walk.h"

namespace prof {

struct StoppedWalk {
  std::span<const u64> frames;  // as in a chain, from the sampled address on
  // Those of the last frame; or of its caller, if the step was made and led to no return address.
  const Registers& registers;
  bool last_is_return = false;
  bool kernel_walk_is_spent = false;
  std::optional<u64> missed;  // as StackCopy::missed()
};

// Root if the walk is at the first frame of a fiber, a program or a thread. Otherwise `cut` as it is.
Unwound judge_stopped_walk(WalkTools& tools, const WalkInput& input, const StoppedWalk& walk, Unwound cut);

}  // namespace prof
