#include "recorder/waiting_stacks.h"

#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "session/sampling_plan.h"
#include "unwind/registers.h"

namespace prof {
namespace {

// A copy grows by this much while it is too short, so little is read beyond the stack's end.
constexpr u32 kWaitingCopyGrowth = 4;
constexpr u32 kLargestWaitingCopy = 32 << 20;
constexpr size_t kMostWaitingFrameRecords = 1024;

// One read, as a second would fail at the end of the stack.
Buffer copy_waiting_stack(const Fd& memory, u64 sp, size_t size) {
  Buffer copy(size);
  const ssize_t copied = ::pread(memory.get(), copy.data(), size, static_cast<off_t>(sp));
  copy.resize(copied < 0 ? 0 : static_cast<size_t>(copied));
  return copy;
}

// The chain that the kernel would have put in a sample. The unwinder follows it only as far as it is known to be right.
std::vector<u64> follow_frame_records(const Fd& memory, const SavedRegisters& registers) {
  std::vector<u64> chain = {static_cast<u64>(PERF_CONTEXT_USER), registers.pc};
  std::array<u64, 2> record = {registers.fp, 0};
  while (chain.size() < kMostWaitingFrameRecords && record[0] != 0 && record[0] % 8 == 0 &&
         ::pread(memory.get(), record.data(), sizeof record, static_cast<off_t>(record[0])) == sizeof record) {
    chain.push_back(record[1]);
  }
  return chain;
}

}  // namespace

WaitingStacks::WaitingStacks(Tracker& tracker, Architecture architecture, const SavedRegisterReader* reader,
                             const Roots& roots, clockid_t clock)
    : tracker_(tracker),
      architecture_(architecture),
      roots_(roots),
      clock_(clock),
      unwinder_(*tracker.unwind_tables()) {
  if (reader == nullptr) return;
  if (auto saved = reader->read()) saved_ = std::move(*saved);
}

void WaitingStacks::unwind(PresentThread& thread, const ThreadWait& wait) {
  const auto found = saved_.find(thread.tid);
  const bool is_current = found != saved_.end() && found->second.pc == wait.user_pc && found->second.sp == wait.user_sp;
  const SavedRegisters* saved = is_current ? &found->second : nullptr;

  // In both architectures' sample_regs_user, pc follows sp.
  const CallingConvention& convention = convention_of(architecture_);
  const auto sp_bit = std::ranges::find(convention.sampled, convention.sp) - convention.sampled.begin();
  const std::vector<u64> registers = saved ? saved->sampled : std::vector{wait.user_sp, wait.user_pc};
  Attr attr{.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER};
  attr.sample_regs_user = saved ? registers_for_unwinding(architecture_) : u64{3} << sp_bit;
  Sample sample;
  sample.pid = thread.pid;
  sample.tid = thread.tid;
  sample.misc = PERF_RECORD_MISC_KERNEL;
  sample.user_registers = {saved && saved->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
                           Words(registers)};

  const Result<Fd> memory = open_file(fmt::format("{}/{}/task/{}/mem", roots_.proc, thread.pid, thread.tid));
  Buffer copy;
  Unwound unwound;
  for (u32 room = kLargeStackCopy; room <= kLargestWaitingCopy; room *= kWaitingCopyGrowth) {
    if (memory) copy = copy_waiting_stack(*memory, wait.user_sp, room);
    sample.user_stack = copy;
    sample.user_stack_room = room;
    unwound = unwind_sample(thread, attr, sample);
    if (copy.size() < room || (unwound.end != StackEnd::CopyTooShort && unwound.bytes_needed <= room)) break;
  }
  // The callers may be on another stack, as under a signal handler or Go's runtime.
  if (!is_cut(unwound.end) || unwound.end == StackEnd::TooDeep || !memory || !saved || saved->is_32_bit) return;
  const std::vector<u64> records = follow_frame_records(*memory, *saved);
  sample.chain = Words(records);
  unwind_sample(thread, attr, sample);
}

Unwound WaitingStacks::unwind_sample(PresentThread& thread, const Attr& attr, const Sample& sample) {
  thread.seen_ns = clock_ns(clock_);
  const Tracker::View model(tracker_);
  std::vector<RuntimeProcess*> runtimes;
  model.runtimes().find(thread.pid, thread.seen_ns, runtimes);
  return unwinder_.unwind(attr, sample, model->at(thread.pid, thread.tid, thread.seen_ns), thread.chain, runtimes);
}

}  // namespace prof
