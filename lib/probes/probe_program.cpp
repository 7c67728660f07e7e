#include "probes/probe_program.h"

#include <sys/user.h>

namespace prof {
namespace bpf {
namespace {

static_assert(sizeof(SentCapture) == offsetof(BpfCapture, words) - offsetof(BpfCapture, time_ns));

struct SavedRegister {
  u64 ProbedThread::*field;
  i32 offset;  // in the kernel's pt_regs, which begins as ptrace's structure does
};
#if defined(__aarch64__)
constexpr SavedRegister kSavedRegisters[] = {{&ProbedThread::pc, offsetof(user_regs_struct, pc)},
                                             {&ProbedThread::sp, offsetof(user_regs_struct, sp)},
                                             {&ProbedThread::fp, offsetof(user_regs_struct, regs[29])}};
#else
constexpr SavedRegister kSavedRegisters[] = {{&ProbedThread::pc, offsetof(user_regs_struct, rip)},
                                             {&ProbedThread::sp, offsetof(user_regs_struct, rsp)},
                                             {&ProbedThread::fp, offsetof(user_regs_struct, rbp)}};
#endif

constexpr i32 kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC
constexpr i32 kDeepestPidNamespace = 8;

// Places on the stack. The routine keeps only the first.
constexpr At kContext{Fp, -504};
constexpr At kRead{Fp, -8};
constexpr At kKey{Fp, -16};
constexpr At kPid{Fp, -24};
constexpr At kStarted{Fp, -32};
constexpr At kProbe{Fp, -40};

class ProbeProgram : public BpfRoutine {
 public:
  ProbeProgram(const SampleProbe& probe, const ProbeProgramPlan& plan) : plan_(plan), tasks_(plan.tasks) {
    store(U64, kContext, R1);
    find_switch();
    begin_capture();
    take_sample_time();
    describe_thread();
    take_registers();
    probe.write_bpf(*this);
    send();
    bind(done_);
    load(U64, R1, kContext);
    tail_call(plan.programs, static_cast<i32>(plan.index + 1));
    exit_with(1);
  }

 private:
  void read_kernel(Size size, Reg to, Reg base, i32 offset) {
    move_address(R3, {base, offset});
    move_address(R1, kRead);
    move(R2, size == U64 ? 8 : 4);
    call(BPF_FUNC_probe_read_kernel);
    jump_if(R0, If::NotEqual, 0, done_);
    load(size, to, kRead);
  }

  // R0 = the id that prof knows the task by. Loses R6 and R9.
  void read_id(Reg task) {
    if (!plan_.pid_namespace) return read_kernel(U32, R0, task, tasks_.tid);
    const Label found = label();
    read_kernel(U64, R9, task, tasks_.ids);
    read_kernel(U32, R6, R9, tasks_.deepest_level);
    add(R9, tasks_.levels);
    for (i32 level = 1; level <= kDeepestPidNamespace; ++level) {
      jump_if(R6, If::Below, level, done_);
      add(R9, tasks_.level_size);
      read_kernel(U64, R0, R9, tasks_.level_namespace);
      read_kernel(U32, R0, R0, tasks_.namespace_inode);
      move_wide(R1, *plan_.pid_namespace);
      jump_if(R0, If::Equal, R1, found);
    }
    jump(done_);
    bind(found);
    read_kernel(U32, R0, R9, tasks_.level_id);
  }

  // R7 = the task, and R8 = its ProbeSwitch. prof hears of a fork milliseconds late, so until then a child that runs
  // the same program has its parent's.
  void find_switch() {
    const Label not_own = label();
    const Label found = label();
    call(BPF_FUNC_get_current_task);
    move(R7, R0);
    read_kernel(U64, R8, R7, tasks_.leader);
    read_kernel(U64, R0, R8, tasks_.start_time);
    store(U64, kStarted, R0);
    read_id(R8);
    store(U64, kPid, R0);
    store(U32, kKey, R0);
    store(U64, kProbe, static_cast<i32>(plan_.index));
    look_up(plan_.processes, kKey, not_own);
    load(U64, R1, kStarted);
    load(U64, R2, {R0, offsetof(ProbeSwitch, since_ns)});
    jump_if(R1, If::AtMost, R2, found);

    bind(not_own);
    if (plan_.follows_forks) {
      read_kernel(U32, R0, R8, tasks_.flags);
      bit_and(R0, kForkedWithoutExec);
      jump_if(R0, If::Equal, 0, done_);
      read_kernel(U64, R8, R8, tasks_.parent);
      read_kernel(U64, R8, R8, tasks_.leader);
      read_id(R8);
      store(U32, kKey, R0);
      store(U64, kProbe, static_cast<i32>(plan_.index | SentCapture::kByParent));
      look_up(plan_.processes, kKey, done_);
      load(U64, R1, kStarted);
      load(U64, R2, {R0, offsetof(ProbeSwitch, since_ns)});
      jump_if(R1, If::Above, R2, found);
    }
    jump(done_);
    bind(found);
    move(R8, R0);
  }

  void begin_capture() {
    read_id(R7);
    move(R9, R0);
    store(U32, kKey, 0);
    look_up(plan_.scratch, kKey, done_);
    move(R6, R0);
    store(U64, thread(&ProbedThread::tid), R9);
    for (size_t index = 0; index < ProbeParameters().size(); ++index) {
      load(U64, R0, {R8, static_cast<i32>(index * sizeof(u64))});
      store(U64, parameter(index), R0);
    }
    load(U64, R0, kProbe);
    store(U32, at(offsetof(BpfCapture, probe)), R0);
    store(U32, count(), 0);
    call(BPF_FUNC_ktime_get_ns);
    store(U64, at(offsetof(BpfCapture, time_ns)), R0);
  }

  void take_sample_time() {
    store(U64, at(offsetof(BpfCapture, sample_ns)), 0);
    if (!tasks_.sample || plan_.at_tracepoint) return;
    const Label unknown = label();
    load(U64, R9, kContext);
    read_kernel(U64, R9, R9, tasks_.sample->in_context);
    read_kernel(U64, R0, R9, tasks_.sample->filled);
    bit_and(R0, static_cast<i32>(PERF_SAMPLE_TIME));
    jump_if(R0, If::Equal, 0, unknown);
    read_kernel(U64, R0, R9, tasks_.sample->time);
    store(U64, at(offsetof(BpfCapture, sample_ns)), R0);
    bind(unknown);
  }

  void describe_thread() {
    load(U64, R0, kPid);
    store(U64, thread(&ProbedThread::pid), R0);
    read_kernel(U64, R0, R7, tasks_.thread_pointer);
    store(U64, thread(&ProbedThread::thread_pointer), R0);
    read_kernel(U64, R9, R7, tasks_.ids);
    read_kernel(U32, R0, R9, tasks_.deepest_level);
    multiply(R0, tasks_.level_size);
    add(R9, R0);
    read_kernel(U32, R0, R9, tasks_.levels + tasks_.level_id);
    store(U64, thread(&ProbedThread::own_tid), R0);
  }

  void take_registers() {
    const Label in_kernel = label();
    const Label taken = label();
    if (!plan_.at_tracepoint) {
      load(U64, R9, kContext);
      load(U64, R0, {R9, kSavedRegisters[0].offset});
      jump_if(R0, If::SignedBelow, 0, in_kernel);
      for (const SavedRegister& saved : kSavedRegisters) {
        load(U64, R0, {R9, saved.offset});
        store(U64, thread(saved.field), R0);
      }
      jump(taken);
    }

    bind(in_kernel);
    if (tasks_.gives_user_registers) {
      call(BPF_FUNC_get_current_task_btf);
      move(R1, R0);
      call(BPF_FUNC_task_pt_regs);
      move(R9, R0);
    }
    for (const SavedRegister& saved : kSavedRegisters) {
      tasks_.gives_user_registers ? read_kernel(U64, R0, R9, saved.offset) : move(R0, 0);
      store(U64, thread(saved.field), R0);
    }
    bind(taken);
    // The verifier then sees one state, and follows the routine once.
    for (const Reg reg : {R7, R8, R9}) move(reg, 0);
  }

  void output(Operand size) {
    move(R3, size);
    move_map(R1, plan_.ring);
    move_address(R2, at(offsetof(BpfCapture, time_ns)));
    move(R4, 0);
    call(BPF_FUNC_ringbuf_output);
    jump_if(R0, If::Equal, 0, done_);
  }

  // The ring's last quarter is kept for saying that there was no room.
  void send() {
    const Label no_room = label();
    move_map(R1, plan_.ring);
    move(R2, BPF_RB_AVAIL_DATA);
    call(BPF_FUNC_ringbuf_query);
    jump_if(R0, If::Above, static_cast<i32>(plan_.ring_size / 4 * 3), no_room);
    load(U32, R7, count());
    jump_if(R7, If::Above, static_cast<i32>(kMostProbeWords), no_room);
    shift_left(R7, 3);
    add(R7, static_cast<i32>(sizeof(SentCapture)));
    // In an NMI the kernel does not wait for the ring's lock, so the first attempt may fail.
    output(R7);
    output(R7);
    bind(no_room);
    store(U32, count(), static_cast<i32>(SentCapture::kNoRoom));
    output(static_cast<i32>(sizeof(SentCapture)));
  }

  const ProbeProgramPlan& plan_;
  const TaskLayout& tasks_;
  const Label done_ = label();
};

}  // namespace
}  // namespace bpf

Result<Fd> load_probe_program(const SampleProbe& probe, const ProbeProgramPlan& plan) {
  const bpf::ProbeProgram program(probe, plan);
  return plan.at_tracepoint ? program.load_program(BPF_PROG_TYPE_TRACEPOINT, kWakerProgramName)
                            : program.load_program(BPF_PROG_TYPE_PERF_EVENT, "prof_probe");
}

}  // namespace prof
