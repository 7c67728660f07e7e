// The walk of one sample's user stack, frame by frame.
#pragma once

#include "unwind/libunwind_step.h"
#include "unwind/outer_frames.h"
#include "unwind/seen_frames.h"

namespace prof {

// 0 where unknown.
struct FramePointers {
  u64 sp = 0;
  u64 fp = 0;
};

// What a thread keeps from one walk to the next.
struct WalkTools {
  WalkTools(RuleStore& rules, KnownOuterFrames& known, SeenFrames& seen)
      : store(rules), cache(rules), libunwind(rules.convention()), joiner(rules, known), seen_frames(seen) {}

  RuleStore& store;
  RuleCache cache;
  LibunwindStep libunwind;
  StackJoiner joiner;
  SeenFrames& seen_frames;

  std::span<RuntimeProcess* const> runtimes;  // of the process being walked
  std::vector<FramePointers> pointers;        // for them, by the index in the chain; it may end sooner
};

struct WalkInput {
  const Registers& registers;
  Bytes stack;
  u64 stack_room = 0;
  Words kernel_walk;  // the user part of the kernel's chain, from the sampled address on; may be empty
  const TaskState& task;
  u64 time_ns = 0;
};

// As Unwound::bytes_needed, for a stack that a larger copy would have taken further.
inline constexpr u32 kMoreThanCopied = 1 << 16;

// Appends the sampled address and its callers to `chain`.
Unwound walk_stack(WalkTools& tools, const WalkInput& input, std::vector<u64>& chain);

}  // namespace prof
