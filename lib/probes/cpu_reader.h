// A thread that is woken by each sample on one CPU, takes that CPU from the sampled thread, and runs its probes.
#pragma once

#include <csignal>
#include <set>
#include <thread>
#include <unordered_set>

#include "events/event_set.h"
#include "probes/reader_turns.h"
#include "probes/still_memory.h"
#include "probes/stillness.h"
#include "records/event_table.h"
#include "runtimes/sample_probe.h"

namespace prof {

// It is ignored by a thread that does not wait for it, and never queued twice.
inline constexpr int kSampleSignal = SIGURG;

// Blocks that signal in the calling thread, and gives the set to wait for.
sigset_t block_sample_signal();
// Of a process that this user may not trace, every read fails with EPERM.
bool may_read_memory(u32 pid);

// What the readers of a recording share. Any thread may use it.
struct ReaderContext {
  // Its index in `opened`.
  std::optional<size_t> event_of(u64 id) const;
  bool is_probed(u32 pid) const;
  // Gives the sample ProbeMiss::TooLate, unless it has words.
  void give_up(u32 pid, u32 tid, u64 time_ns) const;

  SampleProbes& probes;
  const ProbeSource& source;
  const EventSet& events;
  const EventTable& opened;
  const Roots roots;
  const clockid_t clock;
  SwitchLogs logs;
  std::vector<bool> wakes;  // by event: its samples send the signal

  mutable std::shared_mutex mutex;
  std::set<std::pair<u32, const SampleProbe*>> probed;  // by pid
};

class CpuReader {
 public:
  // `descriptors` are those of the ring's counters that are to wake it. It throws if no thread can be started.
  CpuReader(ReaderContext& context, Ring& ring, u32 cpu, std::span<const int> descriptors, ReaderTurns& turns);
  ~CpuReader();

  // Waits, for a short while at most, until it has dealt with the sample of that time.
  void catch_up(u64 time_ns);

 private:
  struct Taken {
    ProbedThread thread;
    u64 time_ns = 0;
    std::optional<u32> parent;  // of a process that is not yet probed itself
    bool is_of_switch = false;
    bool is_newest = false;  // nothing has been sampled since, except this thread's switch
    std::array<u8, 512> stack{};
    size_t stack_size = 0;
  };

  void run(std::span<const int> descriptors);
  void collect(const SchedulerView& scheduler);
  void take(Record record, const SchedulerView& scheduler);
  std::optional<u32> probed_parent(const Sample& sample, const SchedulerView& scheduler);
  void read(Taken& taken, SchedulerView& scheduler, const Turns& asleep);

  ReaderContext& context_;
  Ring& ring_;
  const u32 cpu_;
  ReaderTurns& turns_;
  std::atomic<bool> stopping_ = false;
  std::atomic<u64> done_until_ns_ = ~u64{0};

  // The thread's.
  u64 position_ = 0;  // in the ring, which it reads without consuming
  ExitTimes exit_times_;
  Buffer unwrapped_;
  std::vector<Taken> taken_;
  StillMemory memory_;
  std::unordered_set<u32> strangers_;  // processes that have no probed parent
  u64 strangers_since_ns_ = 0;

  std::thread thread_;
};

// Has each sample of these counters send kSampleSignal to the calling thread. An event's wake-up settings are fixed
// when it is opened, but this can be turned on and off, and holds for the tasks that inherit the counter.
void signal_samples_to_caller(std::span<const int> descriptors);
void stop_signalling_samples(std::span<const int> descriptors);

}  // namespace prof
