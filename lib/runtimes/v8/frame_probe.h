// Follows a thread's frame pointers at the moment of a sample, and takes each closure to its function before the
// collector can move it. It has only a BPF routine: reading so much from another thread would hold the target up.
#pragma once

#include "runtimes/sample_probe.h"
#include "runtimes/v8/functions.h"

namespace prof::v8 {

// What may be the return address of innermost code that has no frame.
using StackTop = std::array<u64, 6>;

// The probe's words are a StackTop, and then one of these for each frame record, V8's or not.
struct ProbedFrame {
  u64 pc = 0;
  u32 above_sp = 0;  // where its record is
  u32 offset = 0;    // the interpreter's, if this is its frame
  u64 bytecode = 0;
  FunctionKey function;  // 0 unless the frame looks like JavaScript's
};

struct ProbedStack {
  explicit ProbedStack(std::span<const u64> words);

  StackTop top{};
  std::vector<ProbedFrame> frames;
};

class FrameProbe final : public SampleProbe {
 public:
  static ProbeParameters parameters(const Layout& layout);
  void write_bpf(BpfRoutine& routine) const override;
};

}  // namespace prof::v8
