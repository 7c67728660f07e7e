// Walks and names the Java frames of one VM's samples.
#pragma once

#include "runtimes/hotspot/anchors.h"
#include "runtimes/hotspot/frame_steps.h"
#include "runtimes/live_runtime.h"

namespace prof::hotspot {

// One thread at a time may use it. The operations are RuntimeProcess's.
class JavaStacks {
 public:
  JavaStacks(const Layout& layout, const TargetMemory& memory, SourceFunctions& functions)
      : layout_(layout), memory_(memory), code_(layout_, memory, functions), methods_(layout_, memory_, functions) {}

  bool step_over_generated(const GeneratedFrame& frame);
  void add_frames(const RuntimeSample& sample, WalkedStack& stack);

 private:
  // Prepares for a sample, and gives its time.
  u64 begin_sample(u64 sample_ns);
  void walk_from_anchor(FrameSteps& steps, WalkedStack& stack);
  // Appends to `named_`. `registers` are null unless they are this frame's.
  bool name(const Frame& frame, const Registers* registers, FrameSteps& steps, u64 time_ns);
  bool name_interpreted(const Frame& frame, const Registers* registers, FrameSteps& steps, u64 time_ns);

  const Layout layout_;
  PagedMemory memory_;
  CodeCache code_;
  Methods methods_;
  Anchors anchors_{layout_, memory_};
  std::vector<WalkedFrame> named_;
  u64 sample_ns_ = 0, time_ns_ = 0;
};

}  // namespace prof::hotspot
