#include "probes/cpu_reader.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>

#include "base/units.h"

namespace prof {
namespace {

// From Linux 6.12, a task that asks for a shorter slice than the running one's preempts it on waking.
constexpr u64 kReaderSliceNs = 300'000;
// A sample that is older than this when the reader wakes was not what woke it.
constexpr u64 kLongestWakeNs = 500'000;
constexpr u64 kLongestCatchUpNs = 20 * kNsPerMs;

// The kernel's numbers for them in a sample.
struct SampledRegisterNumbers {
  unsigned pc, sp, fp;
};
#if defined(__aarch64__)
constexpr SampledRegisterNumbers kProbedRegisters{32, 31, 29};
#else
constexpr SampledRegisterNumbers kProbedRegisters{8, 7, 6};
#endif

u64 sampled_register(const Attr& attr, const Sample& sample, unsigned number) {
  const auto index = static_cast<size_t>(std::popcount(attr.sample_regs_user & ((u64{1} << number) - 1)));
  const Words& values = sample.user_registers.values;
  return (attr.sample_regs_user >> number & 1) && index < values.size() ? values[index] : 0;
}

bool memory_holds(u32 tid, u64 address, Bytes expected) {
  Buffer found(expected.size());
  return read_thread_memory(tid, address, found) && std::ranges::equal(found, expected);
}

bool move_to_cpu(u32 cpu) {
  std::vector<cpu_set_t> only(cpu / CPU_SETSIZE + 1);
  const size_t size = only.size() * sizeof(cpu_set_t);
  CPU_SET_S(cpu, size, only.data());
  return ::sched_setaffinity(0, size, only.data()) == 0;
}

// A real-time thread always preempts. Without the privilege, one that mostly sleeps nearly always does.
void ask_to_preempt() {
  const sched_param lowest{.sched_priority = 1};
  if (::sched_setscheduler(0, SCHED_FIFO, &lowest) == 0) return;
  struct {
    u32 size, policy;
    u64 flags;
    int nice;
    u32 priority;
    u64 runtime_ns, deadline_ns, period_ns;
  } attr{sizeof attr, SCHED_OTHER, 0, ::getpriority(PRIO_PROCESS, 0), 0, kReaderSliceNs, 0, 0};
  ::syscall(SYS_sched_setattr, 0, &attr, 0);
}

}  // namespace

sigset_t block_sample_signal() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, kSampleSignal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

bool may_read_memory(u32 pid) {
  std::array<u8, 1> byte{};
  return read_thread_memory(pid, 0, byte) || errno == EFAULT || errno == ESRCH;
}

void signal_samples_to_caller(std::span<const int> descriptors) {
  const f_owner_ex owner{F_OWNER_TID, ::gettid()};
  for (const int fd : descriptors) {
    // The default, SIGIO, would end the process.
    if (::fcntl(fd, F_SETSIG, kSampleSignal) == 0 && ::fcntl(fd, F_SETOWN_EX, &owner) == 0)
      ::fcntl(fd, F_SETFL, O_ASYNC);
  }
}

void stop_signalling_samples(std::span<const int> descriptors) {
  for (const int fd : descriptors) ::fcntl(fd, F_SETFL, 0);
}

std::optional<size_t> ReaderContext::event_of(u64 id) const {
  if (const std::optional<size_t> event = opened.find_id(id)) return event;
  const std::shared_ptr<const FormerCounters> former = events.former_counters();
  return former && former->contains(id) ? opened.find_id(former->at(id).id) : std::nullopt;
}

bool ReaderContext::is_probed(u32 pid) const {
  const std::shared_lock lock(mutex);
  const auto found = probed.lower_bound({pid, nullptr});
  return found != probed.end() && found->first == pid;
}

void ReaderContext::give_up(u32 pid, u32 tid, u64 time_ns) const {
  probes.read_now(source, {.pid = pid, .tid = tid}, time_ns, UnreadableMemory(), [] { return false; });
}

CpuReader::CpuReader(ReaderContext& context, Ring& ring, u32 cpu, std::span<const int> descriptors, ReaderTurns& turns)
    : context_(context), ring_(ring), cpu_(cpu), turns_(turns), thread_(&CpuReader::run, this, descriptors) {}

// The thread has the signal blocked from birth, as its maker has.
CpuReader::~CpuReader() {
  stopping_ = true;
  ::pthread_kill(thread_.native_handle(), kSampleSignal);
  thread_.join();
}

void CpuReader::catch_up(u64 time_ns) {
  // The bound is on the sample's age, so a reader that is starved holds up a whole batch only once.
  while (done_until_ns_ < time_ns && clock_ns(context_.clock) - time_ns < kLongestCatchUpNs)
    std::this_thread::sleep_for(std::chrono::microseconds(200));
}

void CpuReader::run(std::span<const int> descriptors) {
  ::pthread_setname_np(::pthread_self(), "prof-probe");
  const sigset_t signals = block_sample_signal();
  if (!move_to_cpu(cpu_)) return stop_signalling_samples(descriptors);
  ask_to_preempt();
  SchedulerView scheduler(context_.roots);
  signal_samples_to_caller(descriptors);
  position_ = ring_.head();
  done_until_ns_ = clock_ns(context_.clock);
  while (!stopping_) {
    const Turns asleep = scheduler.own_turns();
    ::sigwaitinfo(&signals, nullptr);
    const u64 woken_ns = clock_ns(context_.clock);
    // A CPU that goes offline sends its threads elsewhere for good.
    if (::sched_getcpu() != static_cast<int>(cpu_)) move_to_cpu(cpu_);
    try {
      collect(scheduler);
      for (Taken& taken : taken_) {
        taken.is_newest &= woken_ns - taken.time_ns < kLongestWakeNs;
        read(taken, scheduler, asleep);
      }
      context_.probes.deliver_early();
      turns_.add(woken_ns, clock_ns(context_.clock));
    } catch (const std::bad_alloc&) {
      // These samples go without.
    }
    done_until_ns_ = woken_ns;
  }
  stop_signalling_samples(descriptors);
  done_until_ns_ = ~u64{0};
}

// Consumed records stay as they are until the kernel comes round to them again, and it writes to the ring only on this
// CPU.
void CpuReader::collect(const SchedulerView& scheduler) {
  taken_.clear();
  const u64 head = ring_.head();
  for (u64 at = std::exchange(position_, head); at < head && ring_.head() - at <= ring_.size();) {
    const std::optional<Record> record = Record::first_of(ring_.record_at(at, unwrapped_));
    if (!record) break;
    at += record->size();
    if (record->type() == PERF_RECORD_SAMPLE && record->body().size() >= sizeof(u64)) take(*record, scheduler);
  }
}

std::optional<u32> CpuReader::probed_parent(const Sample& sample, const SchedulerView& scheduler) {
  // Process ids are used again.
  if (sample.time_ns - strangers_since_ns_ > kNsPerSecond) {
    strangers_.clear();
    strangers_since_ns_ = sample.time_ns;
  }
  if (strangers_.contains(sample.pid)) return std::nullopt;
  if (const auto parent = scheduler.parent_of_fork(sample.pid); parent && context_.is_probed(*parent)) return parent;
  strangers_.insert(sample.pid);
  return std::nullopt;
}

void CpuReader::take(Record record, const SchedulerView& scheduler) {
  const std::optional<size_t> event = context_.event_of(load<u64>(record.body().data()));
  if (!event || !context_.wakes[*event]) return;
  const Attr& attr = context_.opened[*event].attr;
  Sample sample;
  if (!parse_sample(attr, record, sample)) return;

  const bool is_of_switch = samples_switches(attr);
  for (size_t back = 1; back <= std::min<size_t>(taken_.size(), 2); ++back) {
    Taken& earlier = taken_[taken_.size() - back];
    earlier.is_newest &= is_of_switch && !earlier.is_of_switch && earlier.thread.tid == sample.tid;
  }
  const bool is_probed = context_.is_probed(sample.pid);
  const std::optional<u32> parent = is_probed ? std::nullopt : probed_parent(sample, scheduler);
  if (!is_probed && !parent) return;

  Taken& taken = taken_.emplace_back();
  taken.thread = {.pid = sample.pid,
                  .tid = sample.tid,
                  .pc = sampled_register(attr, sample, kProbedRegisters.pc),
                  .sp = sampled_register(attr, sample, kProbedRegisters.sp),
                  .fp = sampled_register(attr, sample, kProbedRegisters.fp)};
  if (sample.cpu_mode() == PERF_RECORD_MISC_USER && taken.thread.pc == 0) taken.thread.pc = sample.ip;
  taken.time_ns = sample.time_ns;
  taken.parent = parent;
  taken.is_of_switch = is_of_switch;
  taken.is_newest = true;
  taken.stack_size = std::min(sample.user_stack.size(), taken.stack.size());
  std::copy_n(sample.user_stack.begin(), taken.stack_size, taken.stack.begin());
}

void CpuReader::read(Taken& taken, SchedulerView& scheduler, const Turns& asleep) {
  const auto pid = static_cast<u32>(taken.thread.pid);
  const auto tid = static_cast<u32>(taken.thread.tid);
  const std::shared_ptr<const SwitchLog> log = context_.logs.find(tid, taken.time_ns);
  const auto gather = [&](bool has_held_cpu) {
    StillnessEvidence evidence{.sample_ns = taken.time_ns,
                               .is_of_switch = taken.is_of_switch,
                               .has_held_cpu = has_held_cpu,
                               .longest_exit_ns = exit_times_.longest_ns()};
    evidence.has_log = log && log->newest_ns() >= taken.time_ns;
    if (evidence.has_log) evidence.last_run = log->last_run();
    return evidence;
  };

  StillnessEvidence evidence = gather(taken.is_newest);
  bool is_still = false;
  const auto stood_still = [&] {
    evidence = gather(taken.is_newest && scheduler.own_turns().is_one_prompt_turn_after(asleep));
    const Stillness judged = judge_stillness(evidence);
    return is_still = judged == Stillness::Yes ||
                      (judged == Stillness::IfStillQueuedHere && scheduler.cpu_of_thread(pid, tid) == cpu_) ||
                      (judged == Stillness::IfStackIsUnchanged &&
                       memory_holds(tid, taken.thread.sp, Bytes(taken.stack).first(taken.stack_size)));
  };
  if (judge_stillness(evidence) != Stillness::No) {
    taken.thread.own_tid = scheduler.own_tid(pid, tid, taken.time_ns);
    memory_.begin(tid);
    if (taken.parent) {
      context_.probes.read_child_now(context_.source, *taken.parent, taken.thread, taken.time_ns, memory_, stood_still);
    } else {
      context_.probes.read_now(context_.source, taken.thread, taken.time_ns, memory_, stood_still);
    }
  }
  if (!taken.is_of_switch) exit_times_.learn(evidence);
  // A log that has missed this switch is of an earlier thread with the same id.
  if (log && !evidence.has_log && log->newest_ns() != 0) context_.logs.stop(tid);
  if (!log && (!is_still || taken.is_of_switch)) context_.logs.start(tid, taken.time_ns);
}

}  // namespace prof
