// Lets a process's runtimes put their frames into a call chain.
#pragma once

#include "runtimes/live_runtime.h"
#include "unwind/stack_walk.h"

namespace prof {

// One for each thread.
class RuntimeFrames {
 public:
  // `chain` is in the kernel's layout, without closing markers. Gives how the stack ends now.
  Unwound add(std::span<RuntimeProcess* const> runtimes, const RuntimeSample& sample,
              std::span<const FramePointers> pointers, Unwound unwound, std::vector<u64>& chain);

 private:
  WalkedStack stack_;
};

}  // namespace prof
