#include "runtimes/hotspot/frame_steps.h"

namespace prof::hotspot {
namespace {

constexpr u64 kLargestJavaFrame = 1 << 20;
constexpr u64 kLargestStubFrame = 4096;

// The bytes around an address, which are zeros where they cannot be read.
class CodeAround {
 public:
  CodeAround(const TargetMemory& memory, u64 pc) {
    if (!memory.read(pc - kReach, bytes_)) bytes_ = {};
  }

  bool has(int offset, std::string_view code) const {
    return as_text(bytes_).substr(kReach + offset).starts_with(code);
  }
  template <typename Plain>
  Plain at(int offset) const {
    return load<Plain>(bytes_.data() + kReach + offset);
  }

  // Between `pop rbp` and `ret` is a poll for a safepoint. It compares sp since JDK 16, and read a page before.
  bool is_after_frame() const {
    const auto polls = [&](int start) {
      return has(start - 1, "\x5d") && (has(start, "\x49\x3b\xa7") || has(start, "\x49\x3b\x67") ||
                                        has(start, "\x4d\x8b\x97") || has(start, "\x49\x8b\x97"));
    };
    return has(0, "\xc3") || polls(0) || (has(0, "\x0f\x87") && (polls(-7) || polls(-4))) ||
           (has(0, "\x41\x85\x02") && polls(-7));
  }

 private:
  static constexpr int kReach = 16;
  std::array<u8, 2 * kReach> bytes_{};
};

}  // namespace

u64 FrameSteps::word(u64 address) {
  u64 value = 0;
  return stack_.read(address, value) ? value : 0;
}

std::optional<Frame> FrameSteps::caller_of(const Frame& frame, const Registers& registers) {
  if (frame.pc == code_.call_stub_return()) {
    if (frame.fp - frame.sp > kLargestJavaFrame || word(frame.fp + 8) == 0) return std::nullopt;
    return returning_by_record(frame.fp);
  }
  const Blob* blob = code_.find(frame.pc, time_ns_);
  if (blob == nullptr) return std::nullopt;
  if (blob->kind == Blob::Kind::Interpreter) return out_of_interpreter(frame, registers);
  return blob->kind == Blob::Kind::Compiled ? out_of_compiled(*blob, frame) : out_of_stub(*blob, frame, registers);
}

// Just after a method has left its frame, the frame pointer may be that of an interpreted frame much further out.
FrameSteps::Progress FrameSteps::progress_of(const Frame& frame) {
  const u64 size = frame.fp - frame.sp;
  if (frame.is_return) return size <= kLargestJavaFrame ? Progress::Whole : Progress::Unknown;
  if (const std::optional<u64> frame_start = code_.frame_start_in_entry(frame.pc)) {
    if (frame.pc < *frame_start) return Progress::Entering;
    if (size < kFixedFrameBytes) return Progress::Building;
  }
  if (size < kFixedFrameBytes || size > kLargestStubFrame * 4) return Progress::Unknown;
  return has_return_between(frame.sp + 16, frame.fp - kFixedFrameBytes) ? Progress::Unknown : Progress::Whole;
}

// A method is entered with its caller's sp in r13, and holds the return address in rax while it pushes its locals.
FrameSteps::Step FrameSteps::out_of_interpreter(const Frame& frame, const Registers& registers) {
  const u64 r13 = registers.values[kR13];
  switch (progress_of(frame)) {
    case Progress::Entering:
      if (r13 - frame.sp > kLargestStubFrame) return std::nullopt;
      if (const Step step = if_java_caller({word(frame.sp), r13, frame.fp})) return step;
      return if_java_caller({registers.values[kRax], r13, frame.fp});
    case Progress::Building:
    case Progress::Whole: {
      Frame caller = returning_by_record(frame.fp);
      caller.sp = frame.fp == frame.sp ? r13 : word(frame.fp - kCallerSpSlot);
      return caller.sp - frame.fp - 16 < kLargestJavaFrame ? if_java_caller(caller) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

FrameSteps::Step FrameSteps::out_of_compiled(const Blob& blob, const Frame& frame) {
  if (!frame.is_return) {
    if (const Step step = out_of_unfinished(blob, frame)) return step;
  }
  if (blob.frame_bytes < 16) return std::nullopt;
  const u64 record = frame.sp + blob.frame_bytes - 16;
  if (const Step step = if_java_caller(returning_by_record(record))) return step;
  if (frame.is_return && blob.describes(frame.pc)) return std::nullopt;
  // Collectors' barriers push registers, and an exception leaves by a jump.
  if (!frame.is_return && follows_call_to(word(frame.sp), blob))
    return if_java_caller(returning_by(frame.sp, frame.fp));
  return search_for_call(blob, frame, record + 16, true);
}

// A prologue is [touch the stack] `push rbp` [`mov rbp, rsp`] `sub rsp`, or else `sub rsp` `mov [rsp + n], rbp`.
FrameSteps::Step FrameSteps::out_of_unfinished(const Blob& blob, const Frame& frame) {
  const auto bare = [&] { return if_java_caller(returning_by(frame.sp, frame.fp)); };
  const auto pushed = [&] { return if_java_caller(returning_by_record(frame.sp)); };
  if (frame.pc <= blob.entry || blob.frame_bytes < 16) return bare();
  const CodeAround code(memory_, frame.pc);
  if (code.is_after_frame()) return bare();
  if (code.has(0, "\x5d")) return pushed();
  if (frame.pc >= blob.frame_complete) return std::nullopt;
  if (code.has(0, "\x55") || code.has(0, "\x89\x84\x24")) return bare();
  if (code.has(0, "\x48\x8b\xec") || code.has(0, "\x48\x83\xec") || code.has(0, "\x48\x81\xec")) {
    return code.has(-1, "\x55") || code.has(-3, "\x48\x8b\xec") ? pushed() : bare();
  }
  if (code.has(0, "\x48\x89\x6c\x24") || code.has(0, "\x48\x89\xac\x24")) {
    return if_java_caller(returning_by(frame.sp + blob.frame_bytes - 8, frame.fp));
  }
  return std::nullopt;
}

FrameSteps::Step FrameSteps::out_of_stub(const Blob& blob, const Frame& frame, const Registers& registers) {
  const bool is_fp_near = frame.fp - frame.sp < kLargestStubFrame;
  if (blob.kind == Blob::Kind::Upcall) {
    return frame.is_return && is_fp_near ? Step(returning_by_record(frame.fp)) : std::nullopt;
  }
  if (blob.kind == Blob::Kind::Helper) return returning_by(frame.sp, frame.fp);
  if (blob.kind == Blob::Kind::Dispatch) return if_java_caller(returning_by(frame.sp, frame.fp));
  if (blob.kind == Blob::Kind::Unwinder) {
    const Step step = if_java_caller(returning_by(frame.sp, frame.fp));
    return step ? step : if_java_caller(returning_by(frame.sp + 8, frame.fp));  // it aligns sp for its own call
  }
  if (blob.frame_bytes >= 16 && (frame.is_return || frame.pc >= blob.frame_complete)) {
    if (const Step step = if_stub_caller(returning_by_record(frame.sp + blob.frame_bytes - 16))) return step;
  }
  // An interpreted frame further out may have been called through the same adapter.
  const bool is_adapter = blob.kind == Blob::Kind::Adapter;
  if (is_fp_near && !is_adapter && stack_.holds(frame.fp + 8) && follows_call_to(word(frame.fp + 8), blob)) {
    return if_stub_caller(returning_by_record(frame.fp));
  }
  if (!frame.is_return) {
    // An adapter moves the return address through rax to make room for arguments, once r13 has the caller's sp.
    const u64 r13 = registers.values[kR13];
    const bool has_moved_sp = is_adapter && r13 - frame.sp < kLargestStubFrame;
    if (Step step = if_stub_caller(returning_by(frame.sp, frame.fp))) {
      if (has_moved_sp && r13 > step->sp && word(r13 - 8) == step->pc) step->sp = r13;
      return step;
    }
    if (has_moved_sp) return if_java_caller({registers.values[kRax], r13, frame.fp});
    if (word(frame.sp) == frame.fp) {
      if (const Step step = if_stub_caller(returning_by_record(frame.sp))) return step;
    }
  }
  if (is_fp_near && !has_return_between(frame.sp, frame.fp)) {
    if (const Step step = if_stub_caller(returning_by_record(frame.fp))) return step;
  }
  return search_for_call(blob, frame, frame.sp, false);
}

// Stacks are full of old return addresses, so only one that follows a call of this very code will do.
FrameSteps::Step FrameSteps::search_for_call(const Blob& blob, const Frame& frame, u64 first_slot, bool saves_fp) {
  for (u64 slot = first_slot; slot - first_slot < 1024 && stack_.holds(slot); slot += 8) {
    if (!follows_call_to(word(slot), blob)) continue;
    return if_stub_caller(saves_fp ? returning_by_record(slot - 8) : returning_by(slot, frame.fp));
  }
  return std::nullopt;
}

FrameSteps::Step FrameSteps::if_java_caller(const Frame& caller) {
  return is_java_return(caller.pc) ? Step(caller) : std::nullopt;
}

// The compiler does not describe calls of stubs that cannot stop at a safepoint.
FrameSteps::Step FrameSteps::if_stub_caller(const Frame& caller) {
  const bool fits = is_java_return(caller.pc) || (code_.holds(caller.pc) && follows_call(caller.pc));
  return fits ? Step(caller) : std::nullopt;
}

bool FrameSteps::is_java_return(u64 pc) {
  if (pc == code_.call_stub_return()) return true;
  const Blob* blob = code_.find(pc, time_ns_);
  if (blob == nullptr) return false;
  if (blob->kind != Blob::Kind::Compiled)
    return blob->kind == Blob::Kind::Interpreter || blob->kind == Blob::Kind::Upcall;
  return blob->describes(pc) || blob->is_deopt_handler(pc) || (blob->places.empty() && follows_call(pc));
}

bool FrameSteps::follows_call(u64 pc) const {
  const CodeAround code(memory_, pc);
  return code.has(-5, "\xe8") || (code.has(-2, "\xff") && (code.at<u8>(-1) & 0xf8) == 0xd0);
}

// `call target`, or `mov r10, target` and `call r10`.
bool FrameSteps::follows_call_to(u64 pc, const Blob& callee) const {
  if (!code_.holds(pc)) return false;
  const CodeAround code(memory_, pc);
  if (code.has(-13, "\x49\xba") && code.has(-3, "\x41\xff\xd2")) return callee.holds(code.at<u64>(-11));
  return code.has(-5, "\xe8") && callee.holds(pc + code.at<i32>(-4));
}

bool FrameSteps::has_return_between(u64 low, u64 high) {
  for (u64 slot = low; slot < high && stack_.holds(slot); slot += 8) {
    if (is_java_return(word(slot))) return true;
  }
  return false;
}

}  // namespace prof::hotspot
