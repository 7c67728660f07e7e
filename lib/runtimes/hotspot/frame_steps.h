// From a frame of generated code to its caller's, on x86-64.
//
// The VM itself walks stacks only at calls and safepoints. A sample may be anywhere, so each step is a proposal, and is
// taken only if it leads to an address that such code could return to.
#pragma once

#include "process/thread_copy.h"
#include "runtimes/hotspot/code_cache.h"

namespace prof::hotspot {

// By DWARF number.
inline constexpr unsigned kRax = 0, kRbx = 3, kRbp = 6, kRsp = 7, kR13 = 13;

// Below an interpreted frame's pointer.
inline constexpr u64 kCallerSpSlot = 8, kMethodSlot = 24, kBytecodeSlot = 64, kFixedFrameBytes = 72;

struct Frame {
  u64 pc = 0, sp = 0, fp = 0;  // fp is 0 if unknown
  bool is_return = true;
};

// For one sample.
class FrameSteps {
 public:
  FrameSteps(CodeCache& code, const TargetMemory& memory, StackCopy& stack, u64 time_ns)
      : code_(code), memory_(memory), stack_(stack), time_ns_(time_ns) {}

  // `registers` count only where the frame was interrupted.
  std::optional<Frame> caller_of(const Frame& frame, const Registers& registers);

  // How far an interrupted frame of the interpreter has been built.
  enum class Progress { Entering, Building, Whole, Unknown };
  Progress progress_of(const Frame& frame);

  // 0 beyond the copy.
  u64 word(u64 address);

 private:
  using Step = std::optional<Frame>;

  Step out_of_interpreter(const Frame& frame, const Registers& registers);
  Step out_of_compiled(const Blob& blob, const Frame& frame);
  Step out_of_stub(const Blob& blob, const Frame& frame, const Registers& registers);
  Step out_of_unfinished(const Blob& blob, const Frame& frame);
  Step search_for_call(const Blob& blob, const Frame& frame, u64 first_slot, bool saves_fp);

  // The return address is at `slot`.
  Frame returning_by(u64 slot, u64 fp) { return {word(slot), slot + 8, fp}; }
  Frame returning_by_record(u64 record) { return returning_by(record + 8, word(record)); }
  Step if_java_caller(const Frame& caller);
  Step if_stub_caller(const Frame& caller);
  bool is_java_return(u64 pc);
  bool follows_call(u64 pc) const;
  bool follows_call_to(u64 pc, const Blob& callee) const;
  bool has_return_between(u64 low, u64 high);

  CodeCache& code_;
  const TargetMemory& memory_;
  StackCopy& stack_;
  const u64 time_ns_;
};

}  // namespace prof::hotspot
