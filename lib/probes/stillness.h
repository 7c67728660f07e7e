// Decides whether a thread has stood still since it was sampled. What is read of one that has not is wrong.
//
// There are two proofs. The reader may have been given the CPU by the very interrupt that took the sample, and have
// kept it, with the thread still queued there. Or the thread's SwitchLog shows that it lost the CPU at the sample,
// to whichever task, and has not had one since.
#pragma once

#include "host/roots.h"
#include "probes/switch_log.h"

namespace prof {

// Of the calling thread, from its schedstat.
struct Turns {
  u64 waited_ns = 0;  // runnable, and not running
  u64 count = 0;

  // When a wake-up preempts, the scheduler does not advance its clock before the switch (rq_clock_skip_update), so the
  // wait is exactly 0. Any other wait is not.
  bool is_one_prompt_turn_after(const Turns& before) const {
    return count == before.count + 1 && waited_ns == before.waited_ns;
  }
};

// What is known after a thread has been read.
struct StillnessEvidence {
  u64 sample_ns = 0;
  bool is_of_switch = false;  // the sample was taken as the thread left the CPU
  bool has_held_cpu = false;  // the reader has had the CPU ever since the sample
  bool has_log = false;       // which has a switch that is no older than the sample
  std::optional<LastRun> last_run;
  u64 longest_exit_ns = 0;  // that it may take from a sample to the switch which it causes
};

enum class Stillness {
  No,
  Yes,
  IfStillQueuedHere,   // another CPU may have taken it
  IfStackIsUnchanged,  // something else may have preempted it just after the sample
};
Stillness judge_stillness(const StillnessEvidence& evidence);

// Learns how long a thread takes from a sample to the switch that the sample causes. A switch that soon may also be
// chance, which is negligible only while nearly every sample causes one.
class ExitTimes {
 public:
  // 0 while too many threads run on.
  u64 longest_ns() const { return run_on_share_ < kMostRunOnShare ? plausible_ns() : 0; }
  // After each sample that is not of a switch.
  void learn(const StillnessEvidence& evidence);

 private:
  static constexpr double kMostRunOnShare = 0.2;
  u64 plausible_ns() const;

  u64 usual_ns_ = 20'000;  // as in a virtual machine; bare metal takes a few microseconds
  double run_on_share_ = 0;
};

// The files of procfs that a reader consults for each sample. It keeps two descriptors. One thread makes and uses it.
class SchedulerView {
 public:
  explicit SchedulerView(const Roots& roots);

  // Zeros on a kernel that does not count them.
  Turns own_turns() const;
  // The CPU that the thread is on, is queued for, or last ran on.
  std::optional<u32> cpu_of_thread(u32 pid, u32 tid);
  // In the thread's own PID namespace; 0 if it has gone.
  u32 own_tid(u32 pid, u32 tid, u64 now_ns);
  // Of a process that has not run another program since it was forked.
  std::optional<u32> parent_of_fork(u32 pid) const;

 private:
  const std::string proc_;
  Fd schedstat_;
  Fd stat_;
  u32 stat_tid_ = 0;
  std::unordered_map<u32, u32> own_tids_;
  u64 own_tids_since_ns_ = 0;
};

}  // namespace prof
