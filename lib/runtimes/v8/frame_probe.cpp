#include "runtimes/v8/frame_probe.h"

#include <cstring>

#include "runtimes/bpf_routine.h"

namespace prof::v8 {
namespace {

enum Parameter : size_t { kFunctionShared, kSharedScope, kSharedScript };

constexpr i32 kTopWords = sizeof(StackTop) / 8, kFrameWords = sizeof(ProbedFrame) / 8;
constexpr i32 kScratchWords = 12;
constexpr i32 kMostProbedFrames = (kMostProbeWords - kTopWords - kScratchWords) / kFrameWords;
constexpr i32 kDeepestStack = 64 << 20;

}  // namespace

ProbedStack::ProbedStack(std::span<const u64> words) {
  if (words.size() < kTopWords + kFrameWords) return;
  std::ranges::copy(words.first(kTopWords), top.begin());
  frames.resize((words.size() - kTopWords) / kFrameWords);
  std::memcpy(static_cast<void*>(frames.data()), &words[kTopWords], frames.size() * sizeof(ProbedFrame));
}

ProbeParameters FrameProbe::parameters(const Layout& layout) {
  return {layout.function_shared - 1, layout.shared_scope - 1, layout.shared_script - 1};
}

// R7 counts the frames, R8 is the frame pointer, and R9 is as far beyond R6 as this frame's words are beyond the first
// one's. Variables are in the capture, where the verifier does not tell their values apart. A failed read gives zeros.
void FrameProbe::write_bpf(BpfRoutine& routine) const {
  using namespace bpf;
  BpfRoutine& a = routine;
  const auto scratch = [](size_t index) { return BpfRoutine::word(kMostProbeWords - kScratchWords + index); };
  // A copy of the frame, from the bytecode offset to the return address.
  const auto below_fp = [&](i32 distance) { return scratch((static_cast<i32>(kFrameOffset) - distance) / 8); };
  const At saved_fp = below_fp(0), return_address = below_fp(-8), value = scratch(8), scope = scratch(9);
  const auto output = [](size_t offset) {
    return At{R9, BpfRoutine::word(kTopWords).offset + static_cast<i32>(offset)};
  };
  const At shared = output(offsetof(ProbedFrame, function));
  const At fingerprint = output(offsetof(ProbedFrame, function) + 8);
  const At sp = BpfRoutine::thread(&ProbedThread::sp);
  const auto read_at_r3 = [&](At into, i32 size) {
    a.move_address(R1, into);
    a.move(R2, size);
    a.call(BPF_FUNC_probe_read_user);
  };
  const auto read_field = [&](At into, At object, Parameter offset) {
    a.load(U64, R3, object);
    a.load(U64, R1, BpfRoutine::parameter(offset));
    a.add(R3, R1);
    read_at_r3(into, 8);
  };
  // The way out comes first, so that the verifier is left with no branch pending.
  const auto leave_unless = [&](Reg left, If test, Operand right, Label out) {
    const Label stay = a.label();
    a.jump_if(left, test, right, stay);
    a.jump(out);
    a.bind(stay);
  };
  const Label round = a.label(), next = a.label(), done = a.label();

  a.store(U32, BpfRoutine::count(), kTopWords);
  a.load(U64, R3, sp);
  read_at_r3(BpfRoutine::word(0), sizeof(StackTop));
  a.load(U64, R1, BpfRoutine::thread(&ProbedThread::pc));
  a.store(U64, return_address, R1);
  a.load(U64, R8, BpfRoutine::thread(&ProbedThread::fp));
  a.move(R7, 0);
  a.move(R9, R6);

  a.bind(round);
  leave_unless(R7, If::Below, kMostProbedFrames, done);
  a.move(R1, R8);
  a.load(U64, R2, sp);
  a.subtract(R1, R2);
  leave_unless(R1, If::Below, kDeepestStack, done);
  a.store(U32, output(offsetof(ProbedFrame, above_sp)), R1);
  a.load(U64, R1, return_address);
  a.store(U64, output(offsetof(ProbedFrame, pc)), R1);
  a.move(R3, R8);
  a.subtract(R3, static_cast<i32>(kFrameOffset));
  read_at_r3(below_fp(kFrameOffset), kFrameOffset + 16);
  leave_unless(R0, If::Equal, 0, done);
  a.load(U64, R1, below_fp(kFrameOffset));
  a.shift_right(R1, 32);
  a.store(U32, output(offsetof(ProbedFrame, offset)), R1);
  a.load(U64, R1, below_fp(kFrameBytecode));
  a.store(U64, output(offsetof(ProbedFrame, bytecode)), R1);
  a.store(U64, shared, 0);
  a.store(U64, fingerprint, 0);

  a.load(U64, R1, below_fp(kFrameContext));
  a.load(U64, R2, below_fp(kFrameFunction));
  a.bit_and(R1, R2);
  a.bit_and(R1, 1);
  leave_unless(R1, If::NotEqual, 0, next);
  read_field(shared, below_fp(kFrameFunction), kFunctionShared);
  read_field(scope, shared, kSharedScope);
  read_field(value, shared, kSharedScript);
  a.load(U64, R3, value);
  a.add(R3, static_cast<i32>(kScriptId - 1));
  read_at_r3(value, 8);
  a.load(U64, R1, value);
  a.load(U64, R2, scope);
  a.bit_xor(R1, R2);
  a.store(U64, fingerprint, R1);

  a.bind(next);
  a.load(U32, R1, BpfRoutine::count());
  a.add(R1, kFrameWords);
  a.store(U32, BpfRoutine::count(), R1);
  a.add(R9, static_cast<i32>(sizeof(ProbedFrame)));
  a.add(R7, 1);
  a.load(U64, R1, saved_fp);
  leave_unless(R1, If::Above, R8, done);
  a.load(U64, R8, saved_fp);
  a.jump(round);
  a.bind(done);
}

}  // namespace prof::v8
