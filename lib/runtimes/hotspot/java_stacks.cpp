#include "runtimes/hotspot/java_stacks.h"

#include "base/units.h"

namespace prof::hotspot {
namespace {

constexpr size_t kMostNamedFrames = 4096;

}  // namespace

// A sample from procfs, or one on another clock, counts as taken when it is first seen.
u64 JavaStacks::begin_sample(u64 sample_ns) {
  if (sample_ns == sample_ns_ && sample_ns != 0) return time_ns_;
  const u64 now_ns = monotonic_ns();
  sample_ns_ = sample_ns;
  time_ns_ = sample_ns != 0 && now_ns - sample_ns < 60 * kNsPerSecond ? sample_ns : now_ns;
  memory_.renew(time_ns_, now_ns);
  code_.trim(time_ns_);
  return time_ns_;
}

bool JavaStacks::step_over_generated(const GeneratedFrame& frame) {
  Registers& registers = frame.registers;
  if (!code_.open() || !code_.holds(registers.pc)) return false;
  FrameSteps steps(code_, memory_, frame.stack, begin_sample(frame.time_ns));
  const Frame callee{registers.pc, registers.values[kRsp], registers.has(kRbp) ? registers.values[kRbp] : 0,
                     frame.is_return};
  const std::optional<Frame> caller = registers.has(kRsp) ? steps.caller_of(callee, registers) : std::nullopt;
  // Compiled code uses the frame pointer's register for anything, so no other way of walking may be tried.
  frame.is_dead_end = !caller;
  if (!caller) return false;
  registers.pc = caller->pc;
  registers.known = 0;
  registers.set(kRsp, caller->sp);
  if (caller->fp != 0) registers.set(kRbp, caller->fp);
  return true;
}

void JavaStacks::add_frames(const RuntimeSample& sample, WalkedStack& stack) {
  if (!code_.open()) return;
  const u64 time_ns = begin_sample(sample.sample.time_ns);
  StackCopy copy(stack.frames[0].sp, sample.sample.user_stack);
  FrameSteps steps(code_, memory_, copy, time_ns);
  if (sample.is_from_procfs() && is_cut(stack.end)) walk_from_anchor(steps, stack);
  named_.clear();
  for (const WalkedFrame& frame : stack.frames) {
    if (named_.size() >= kMostNamedFrames) {
      if (stack.end != StackEnd::Unchecked) stack.end = StackEnd::TooDeep;
      break;
    }
    const size_t index = named_.size();
    named_.push_back(frame);
    if (!code_.holds(frame.address)) continue;
    const Registers* registers = index == 0 && frame.sp != 0 ? sample.registers : nullptr;
    if (name({frame.address, frame.sp, frame.fp, frame.is_return}, registers, steps, time_ns)) {
      named_[index].hidden = true;
    } else {
      named_.push_back(WalkedFrame::of(gap_address(Language::Java, GapCause::ReadTooLate)));
    }
  }
  stack.frames.swap(named_);
}

// Of a waiting thread only pc and sp are known, so its walk stops at the first C function that needs the frame pointer.
// The thread may have run since, so the anchor is believed only if the copy has its call and leads on from there.
void JavaStacks::walk_from_anchor(FrameSteps& steps, WalkedStack& stack) {
  constexpr u64 kLongestCall = 1024;
  if (std::ranges::any_of(stack.frames, [&](const WalkedFrame& frame) { return code_.holds(frame.address); })) return;
  const Anchor anchor = anchors_.above(stack.frames[0].sp);
  std::optional<Frame> frame = Frame{steps.word(anchor.sp - 8), anchor.sp, anchor.fp};
  const bool is_its_call = code_.holds(frame->pc) && frame->pc - anchor.pc + kLongestCall < 2 * kLongestCall;
  if (anchor.sp <= stack.frames.back().sp || !is_its_call) return;
  const size_t native = stack.frames.size();
  for (; frame && stack.frames.size() < kMostNamedFrames; frame = steps.caller_of(*frame, {})) {
    stack.frames.push_back({frame->pc, frame->sp, frame->fp, true});
    if (frame->pc == code_.call_stub_return()) return;
  }
  stack.frames.resize(native);
}

bool JavaStacks::name(const Frame& frame, const Registers* registers, FrameSteps& steps, u64 time_ns) {
  if (frame.pc == code_.call_stub_return()) return true;
  Blob* blob = code_.find(frame.pc, time_ns);
  if (blob == nullptr) return false;
  if (blob->kind == Blob::Kind::Interpreter && name_interpreted(frame, registers, steps, time_ns)) return true;
  if (blob->kind != Blob::Kind::Compiled) {
    // The interpreter stands for itself only between two methods, or where there is no copy of the stack.
    const bool hides_method = blob->kind == Blob::Kind::Interpreter && frame.sp != 0 &&
                              steps.progress_of(frame) == FrameSteps::Progress::Whole;
    if (!blob->stub || hides_method) return false;
    named_.push_back(WalkedFrame::of(blob->stub->at(0)));
    return true;
  }
  u64 pc = frame.pc;
  if (frame.is_return && blob->is_deopt_handler(pc)) pc = steps.word(frame.sp + blob->original_pc);
  if (!blob->holds(pc)) return false;
  const std::span<const SourceAddress> frames = frames_at(layout_, *blob, pc, frame.is_return, methods_, time_ns);
  for (const SourceAddress source : frames) named_.push_back(WalkedFrame::of(source));
  return !frames.empty();
}

// The running method has its bytecode's address in r13, and saves it in the frame when it calls.
bool JavaStacks::name_interpreted(const Frame& frame, const Registers* registers, FrameSteps& steps, u64 time_ns) {
  if (frame.sp == 0) return false;
  const FrameSteps::Progress progress = steps.progress_of(frame);
  const bool is_whole = progress == FrameSteps::Progress::Whole;
  if (!is_whole && (progress == FrameSteps::Progress::Unknown || registers == nullptr)) return false;
  const Method* method =
      methods_.find(is_whole ? steps.word(frame.fp - kMethodSlot) : registers->values[kRbx], time_ns);
  if (method == nullptr) return false;
  u64 bytecode = is_whole ? steps.word(frame.fp - kBytecodeSlot) : 0;
  if (bytecode == 0) bytecode = method->bytecode;
  if (!method->holds(bytecode) && method->bytecode_size != 0) return false;
  if (registers != nullptr && method->holds(registers->values[kR13])) bytecode = registers->values[kR13];
  named_.push_back(WalkedFrame::of(method->at(bytecode - method->bytecode)));
  return true;
}

}  // namespace prof::hotspot
