// The BPF routine of the FrameProbe. It follows ChainReader in frame_probe.cpp step by step.
//
// The verifier goes through every round of a loop, so the rounds have few branches, and variables are kept in the
// capture, where it does not tell their values apart. A read that fails gives zeros.
#include "runtimes/bpf_routine.h"
#include "runtimes/python/probe_plan.h"

namespace prof::python {
namespace {

class ChainRoutine {
 public:
  explicit ChainRoutine(BpfRoutine& routine) : a_(routine) {}

  void write() {
    const bpf::Label done = a_.label();
    a_.store(bpf::U32, BpfRoutine::count(), static_cast<i32>(plan::kChainWords));
    end_as(ChainEnd::NoThread);
    find_state(done);
    walk(done);
    a_.bind(done);
  }

 private:
  using At = bpf::At;
  using If = bpf::If;
  using Reg = bpf::Reg;
  using enum bpf::Reg;
  using enum bpf::Size;

  static At scratch(size_t index) { return BpfRoutine::word(kMostProbeWords - plan::kScratchWords + index); }
  void get(Reg to, plan::Parameter parameter) { a_.load(U64, to, BpfRoutine::parameter(parameter)); }
  void get(Reg to, At from) { a_.load(U64, to, from); }
  void put(At to, bpf::Operand from) { a_.store(U64, to, from); }
  void end_as(ChainEnd end) { put(BpfRoutine::word(0), static_cast<i32>(end)); }

  // The way out comes first in the code. The verifier then finishes with it at once, and has no branch left pending.
  void leave_unless(Reg left, If test, bpf::Operand right, bpf::Label out) {
    const bpf::Label stay = a_.label();
    a_.jump_if(left, test, right, stay);
    a_.jump(out);
    a_.bind(stay);
  }

  // `into` = the word at R3 + the parameter.
  void fetch(At into, plan::Parameter offset) {
    get(R2, offset);
    a_.add(R3, R2);
    a_.move_address(R1, into);
    a_.move(R2, 8);
    a_.call(BPF_FUNC_probe_read_user);
  }
  void fetch(At into, At address, plan::Parameter offset) {
    get(R3, address);
    fetch(into, offset);
  }

  // Of the object at R3. R0 is 0 if it could be read.
  void read_head(At into, plan::Parameter size) {
    get(R2, size);
    a_.bit_and(R2, 0xff);
    a_.move_address(R1, into);
    a_.call(BPF_FUNC_probe_read_user);
  }
  void field(bpf::Size size, Reg to, At head, plan::Parameter offset) {
    get(to, offset);
    a_.bit_and(to, 0xff);
    a_.add(to, R6);
    a_.load(size, to, {to, head.offset});
  }

  // `into` = mask ? R1 : R3, and R1 is lost.
  void choose(Reg into, plan::Parameter mask) {
    get(R2, mask);
    a_.bit_xor(R1, R3);
    a_.bit_and(R1, R2);
    a_.bit_xor(R1, R3);
    a_.move(into, R1);
  }

  void take_frame() {
    fetch(cframe_, state_, plan::kThreadCFrame);
    get(R1, cframe_);
    get(R3, state_);
    choose(R3, plan::kFrameInCFrameMask);
    fetch(frame_, plan::kCurrentFrame);
  }

  // R1 = from the key to the state's pthread_t.
  void measure() {
    fetch(id_, state_, plan::kThreadId);
    get(R1, id_);
    get(R2, key_);
    a_.subtract(R1, R2);
  }

  void leave_if_settled(bpf::Label found, bpf::Label otherwise) {
    get(R1, frame_);
    a_.jump_if(R1, If::Equal, 0, otherwise);
    get(R1, distance_);
    a_.jump_if(R1, If::AtLeast, plan::kNear, otherwise);
    a_.jump(found);
  }

  void choose_key() {
    const bpf::Label chosen = a_.label();
    get(R1, BpfRoutine::thread(&ProbedThread::sp));
    put(key_, R1);
    put(farthest_, plan::kFar);
    get(R1, BpfRoutine::thread(&ProbedThread::thread_pointer));
    a_.jump_if(R1, If::Equal, 0, chosen);
    a_.subtract(R1, plan::kBelowThreadPointer);
    put(key_, R1);
    put(farthest_, plan::kNear);
    a_.bind(chosen);
  }

  void try_gil_holder(bpf::Label found) {
    const bpf::Label other = a_.label();
    get(R3, newest_);
    get(R1, plan::kGilHolderMask);
    a_.bit_and(R3, R1);
    fetch(state_, plan::kGilHolder);
    measure();
    put(distance_, R1);
    a_.jump_if(R1, If::AtLeast, plan::kNear, other);
    take_frame();
    leave_if_settled(found, other);
    a_.bind(other);
  }

  // After the last interpreter. It goes on only to look for the main thread.
  void start_again(bpf::Label ended) {
    get(R1, distance_);
    leave_unless(R1, If::Equal, plan::kFar, ended);
    get(R1, BpfRoutine::thread(&ProbedThread::tid));
    get(R2, BpfRoutine::thread(&ProbedThread::pid));
    leave_unless(R1, If::Equal, R2, ended);
    get(R1, id_);
    get(R2, key_);
    leave_unless(R1, If::NotEqual, R2, ended);
    put(key_, R1);
    get(R1, newest_);
    put(interpreter_, R1);
  }

  void find_state(bpf::Label none) {
    const bpf::Label found = a_.label(), ended = a_.label(), step = a_.label(), has_state = a_.label(),
                     has_interpreter = a_.label(), nearer = a_.label(), next = a_.label();
    put(frame_, 0);
    put(cframe_, 0);
    choose_key();
    a_.move(R3, 0);
    fetch(newest_, plan::kInterpreters);
    try_gil_holder(found);

    get(R1, farthest_);
    put(distance_, R1);
    get(R1, newest_);
    put(interpreter_, R1);
    put(state_, 0);
    put(id_, 0);
    a_.move(R7, 0);
    a_.bind(step);
    leave_unless(R7, If::Below, plan::kMostSearchSteps, none);
    a_.add(R7, 1);
    get(R1, state_);
    a_.jump_if(R1, If::NotEqual, 0, has_state);
    get(R1, interpreter_);
    a_.jump_if(R1, If::NotEqual, 0, has_interpreter);
    start_again(ended);
    a_.bind(has_interpreter);
    fetch(state_, interpreter_, plan::kInterpreterThreads);
    fetch(interpreter_, interpreter_, plan::kInterpreterNext);
    a_.jump(step);

    a_.bind(has_state);
    measure();
    get(R2, distance_);
    a_.jump_if(R1, If::Above, R2, next);
    a_.jump_if(R1, If::Below, R2, nearer);
    get(R2, frame_);
    a_.jump_if(R2, If::NotEqual, 0, next);
    a_.bind(nearer);
    put(distance_, R1);
    take_frame();
    leave_if_settled(found, next);
    a_.bind(next);
    fetch(state_, state_, plan::kThreadNext);
    a_.jump(step);

    a_.bind(ended);
    get(R1, distance_);
    get(R2, farthest_);
    a_.jump_if(R1, If::Equal, R2, none);
    a_.bind(found);
  }

  // R0 = the fingerprint of the code object at R3, in its upper half.
  void fingerprint() {
    read_head(code_head_, plan::kCodeSize);
    field(U64, R3, code_head_, plan::kCodeName);
    fetch(id_, plan::kStringHash);
    get(R0, id_);
    const auto mix = [&](bpf::Size size, plan::Parameter offset) {
      field(size, R1, code_head_, offset);
      a_.bit_xor(R0, R1);
      a_.multiply(R0, plan::kFingerprintFactor);
    };
    for (const plan::Parameter offset : plan::kFingerprintWords) mix(U64, offset);
    for (const plan::Parameter offset : plan::kFingerprintHalves) mix(U32, offset);
    a_.multiply(R0, plan::kFingerprintFactor);
    a_.shift_right(R0, 32);
    a_.shift_left(R0, 32);
  }

  // R7 is the depth, R8 the frame, and R9 is as far beyond R6 as this frame's words are beyond the first one's.
  void walk(bpf::Label done) {
    const bpf::Label round = a_.label(), whole = a_.label(), too_deep = a_.label(), marked = a_.label();
    const auto output = [](size_t index) { return At{R9, BpfRoutine::word(plan::kChainWords + index).offset}; };
    end_as(ChainEnd::Broken);
    put(mark_, 0);
    get(R8, frame_);
    a_.move(R7, 0);
    a_.move(R9, R6);
    a_.bind(round);
    leave_unless(R8, If::NotEqual, 0, whole);
    leave_unless(R7, If::Below, static_cast<i32>(plan::kMostFrames), too_deep);
    get(R1, mark_);
    leave_unless(R8, If::NotEqual, R1, done);
    a_.move(R3, R8);
    read_head(frame_head_, plan::kFrameSize);
    leave_unless(R0, If::Equal, 0, done);
    a_.move(R1, R7);
    a_.subtract(R1, 1);
    a_.bit_and(R1, R7);
    a_.jump_if(R1, If::NotEqual, 0, marked);
    put(mark_, R8);
    a_.bind(marked);

    field(U64, R3, frame_head_, plan::kFrameCode);
    a_.bit_and(R3, plan::kReferenceMask);
    field(U8, R1, frame_head_, plan::kFrameKind);
    a_.shift_left(R1, 56);
    a_.bit_or(R1, R3);
    put(output(0), R1);
    fingerprint();
    field(U32, R1, frame_head_, plan::kFrameInstruction);
    a_.bit_or(R0, R1);
    put(output(1), R0);
    field(U64, R1, frame_head_, plan::kFrameGlobals);
    a_.move(R3, R8);
    choose(R1, plan::kGlobalsMask);
    put(output(2), R1);

    a_.load(U32, R1, BpfRoutine::count());
    a_.add(R1, static_cast<i32>(plan::kFrameWords));
    a_.store(U32, BpfRoutine::count(), R1);
    a_.add(R9, static_cast<i32>(sizeof(ProbedFrame)));
    a_.add(R7, 1);
    field(U64, R8, frame_head_, plan::kFramePrevious);
    a_.jump(round);

    a_.bind(too_deep);
    end_as(ChainEnd::TooDeep);
    a_.jump(done);
    a_.bind(whole);
    end_as(ChainEnd::Whole);
  }

  BpfRoutine& a_;
  const At distance_ = BpfRoutine::word(1);
  const At cframe_ = BpfRoutine::word(2);
  const At key_ = scratch(0);
  const At farthest_ = scratch(1);
  const At newest_ = scratch(2);
  const At interpreter_ = scratch(3);
  const At state_ = scratch(4);
  const At id_ = scratch(5);
  const At frame_ = scratch(6);
  const At mark_ = scratch(7);
  const At frame_head_ = scratch(8);
  const At code_head_ = scratch(44);
};

}  // namespace

void FrameProbe::write_bpf(BpfRoutine& routine) const { ChainRoutine(routine).write(); }

}  // namespace prof::python
