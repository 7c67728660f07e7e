#include "probes/saved_registers.h"

#include <bpf/bpf.h>
#include <sys/user.h>
#include <unistd.h>

#include "base/cursor.h"
#include "runtimes/bpf_assembler.h"
#include "runtimes/kernel_tasks.h"

namespace prof {
namespace {

// The kernel's pt_regs begins as ptrace's structure does.
struct IteratedThread {
  u64 tid;
  user_regs_struct registers;
};

#if defined(__aarch64__)
constexpr i32 kSavedRegisterBytes = sizeof(user_regs_struct);

SavedRegisters in_sample_order(const user_regs_struct& r) {
  constexpr u64 kAarch32Mode = 0x10;
  SavedRegisters saved{r.pc, r.sp, r.regs[29], (r.pstate & kAarch32Mode) != 0, {std::begin(r.regs), std::end(r.regs)}};
  saved.sampled.insert(saved.sampled.end(), {r.sp, r.pc});
  return saved;
}
#else
constexpr i32 kSavedRegisterBytes = offsetof(user_regs_struct, fs_base);

SavedRegisters in_sample_order(const user_regs_struct& r) {
  constexpr u16 k32BitCodeSegment = 0x23;
  return {r.rip,
          r.rsp,
          r.rbp,
          static_cast<u16>(r.cs) == k32BitCodeSegment,
          {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
           r.r15}};
}
#endif

constexpr i32 kIteratedBytes = offsetof(IteratedThread, registers) + kSavedRegisterBytes;

// Writes an IteratedThread for each task. It runs in the reader, whose level of PID namespace therefore gives the ids.
Result<Fd> load_register_iterator(const TaskLayout& tasks) {
  using namespace bpf;
  constexpr At kThread{Fp, -kIteratedBytes};
  constexpr At kSavedByKernel{Fp, -kSavedRegisterBytes};
  constexpr At kWord{Fp, -kIteratedBytes - 8};
  Assembler code;
  const Label done = code.label();
  const auto copy = [&](At to, i32 size, At from) {
    code.move_address(R3, from);
    code.move_address(R1, to);
    code.move(R2, size);
    code.call(BPF_FUNC_probe_read_kernel);
    code.jump_if(R0, If::NotEqual, 0, done);
  };
  const auto read = [&](Size size, At from) {
    copy(kWord, size == U64 ? 8 : 4, from);
    code.load(size, R0, kWord);
  };
  code.load(U64, R6, {R1, 0});  // the iterator's own state, which starts with its file
  code.load(U64, R7, {R1, 8});  // the task, or null after the last
  code.jump_if(R7, If::Equal, 0, done);
  code.call(BPF_FUNC_get_current_task);
  read(U64, {R0, tasks.ids});
  read(U32, {R0, tasks.deepest_level});
  code.move(R8, R0);
  code.multiply(R8, tasks.level_size);
  read(U64, {R7, tasks.ids});
  code.add(R0, R8);
  read(U32, {R0, tasks.levels + tasks.level_id});
  code.store(U64, kThread, R0);
  code.move(R1, R7);
  code.call(BPF_FUNC_task_pt_regs);
  copy(kSavedByKernel, kSavedRegisterBytes, {R0});
  code.load(U64, R1, {R6, 0});
  code.move_address(R2, kThread);
  code.move(R3, kIteratedBytes);
  code.call(BPF_FUNC_seq_write);
  code.bind(done);
  code.exit_with(0);
  return code.load_program(BPF_PROG_TYPE_TRACING, "prof_registers", BPF_TRACE_ITER, tasks.iterator);
}

}  // namespace

Result<SavedRegisterReader> SavedRegisterReader::load() {
  const TaskLayout tasks = PROF_TRY(read_task_layout());
  if (!tasks.gives_user_registers || tasks.iterator == 0) return fail("the kernel cannot give a task's registers");
  const Fd program = PROF_TRY(load_register_iterator(tasks));
  const int link = ::bpf_link_create(program.get(), 0, BPF_TRACE_ITER, nullptr);
  if (link < 0) return fail_errno(-link, "cannot attach the BPF iterator of tasks");
  return SavedRegisterReader(Fd(link));
}

Result<std::unordered_map<u32, SavedRegisters>> SavedRegisterReader::read() const {
  const int opened = ::bpf_iter_create(link_.get());
  if (opened < 0) return fail_errno(-opened, "cannot start the BPF iterator of tasks");
  const Fd iterator(opened);
  Buffer all;
  Buffer piece(size_t{32} << 10);
  while (const ssize_t size = ::read(iterator.get(), piece.data(), piece.size())) {
    if (size < 0 && errno != EINTR && errno != EAGAIN) return fail_errno(errno, "cannot read the threads' registers");
    if (size > 0) all.insert(all.end(), piece.begin(), piece.begin() + size);
  }
  std::unordered_map<u32, SavedRegisters> by_thread;
  for (size_t at = 0; at + kIteratedBytes <= all.size(); at += kIteratedBytes) {
    IteratedThread thread{};
    std::memcpy(&thread, all.data() + at, kIteratedBytes);
    by_thread[static_cast<u32>(thread.tid)] = in_sample_order(thread.registers);
  }
  return by_thread;
}

}  // namespace prof
