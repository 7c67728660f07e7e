// How a runtime reads a thread at the very moment of a sample, for frames that are not in the copy of its stack.
//
// A runtime's SampleProbe turns the sampled thread into a list of words. The runtime turns it on for a process with
// SampleProbes::watch, hears of each capture at once, and later asks for the words of a sample. A ProbeSource runs the
// probes: as BPF in the kernel, or in a thread that preempts the target.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "process/thread_copy.h"
#include "records/sample.h"
#include "runtimes/target_memory.h"

namespace prof {

class BpfRoutine;
class SampleProbes;

inline constexpr size_t kMostProbeWords = 3200;
using ProbeParameters = std::array<u64, 32>;

// The thread's state in user space, also for a sample that was taken in the kernel. What cannot be had is 0.
struct ProbedThread {
  u64 pid = 0;  // as the samples have them
  u64 tid = 0;
  u64 own_tid = 0;  // in the thread's own PID namespace
  u64 pc = 0;
  u64 sp = 0;
  u64 fp = 0;
  u64 thread_pointer = 0;  // fsbase or tpidr_el0
};

// Both routines give the same words for the same thread.
class SampleProbe {
 public:
  virtual ~SampleProbe() = default;
  virtual void write_bpf(BpfRoutine& routine) const = 0;
  // A probe that has no such routine overrides neither of these.
  virtual bool can_read() const { return false; }
  // Appends at most kMostProbeWords.
  virtual void read(const ProbedThread& /*thread*/, const ProbeParameters& /*parameters*/,
                    const TargetMemory& /*memory*/, std::vector<u64>& /*words*/) const {}
};

enum class ProbeMiss : u8 {
  Unavailable,  // no source can run this probe
  NotTaken,     // the probe was not on yet, or does not run for this event
  Overflow,     // there was no room for the words
  TooLate,      // the thread had run on
};

// It is called soon after each capture, for one capture of a process at a time. What it leaves in `words` is what is
// kept, so it may replace addresses with what they stand for. It may set the parameters.
using CaptureListener = std::function<void(const ProbedThread& thread, std::vector<u64>& words)>;

// A probe that is on for one process. Any thread may use it. Its destructor waits for the listener, so declare it after
// all that the listener uses.
class ProbedProcess {
 public:
  ~ProbedProcess();

  void set_parameters(const ProbeParameters& parameters);
  // Replaces `words` with those of this very sample, or says why there are none. It may run the listener of any
  // process, so hold no lock that one takes.
  [[nodiscard]] std::optional<ProbeMiss> words_of(const Sample& sample, std::vector<u64>& words);

 private:
  friend SampleProbes;
  struct State;
  ProbedProcess(SampleProbes& probes, std::shared_ptr<State> state) : probes_(probes), state_(std::move(state)) {}

  SampleProbes& probes_;
  const std::shared_ptr<State> state_;
};

// On the samples' clock.
struct CaptureTime {
  u64 ns = 0;
  bool is_early = false;  // it is not the sample's own time, but a moment before
};

// Any thread may call it.
class ProbeSource {
 public:
  virtual ~ProbeSource() = default;
  // Also for new parameters, even from a listener. False if it cannot run the probe.
  virtual bool turn_on(const SampleProbe& probe, u32 pid, const ProbeParameters& parameters) = 0;
  virtual void turn_off(const SampleProbe& probe, u32 pid) = 0;
  // Returns once it has delivered whatever it will deliver for this sample.
  virtual void catch_up(const Sample& sample) = 0;
};

// One for a recording. Any thread may call it.
class SampleProbes {
 public:
  // For runtimes. `probe` must last as long as the LiveRuntime. The result is never null.
  std::unique_ptr<ProbedProcess> watch(const SampleProbe& probe, u32 pid, const ProbeParameters& parameters,
                                       CaptureListener listener = {});
  // From a listener, for a capture that it could as well have heard of later. While all are, a source may wake less.
  void note_familiar() { ++familiar_; }

  // Before anything is watched. A probe is run by the first source that can.
  void add_source(std::shared_ptr<ProbeSource> source) { sources_.push_back(std::move(source)); }
  // Before the runtimes go, once nothing else calls this object.
  void remove_sources();

  // For sources.
  u64 familiar_captures() const { return familiar_; }
  bool is_watched(const SampleProbe& probe, u32 pid) const;
  void deliver(const SampleProbe& probe, const ProbedThread& thread, CaptureTime time, std::vector<u64> words,
               std::optional<ProbeMiss> miss = {});
  // Runs the C++ routines that `source` has turned on for the thread's process, and delivers their words. They count
  // only if `stood_still`, which is asked afterwards. `time_ns` is the sample's.
  void read_now(const ProbeSource& source, const ProbedThread& thread, u64 time_ns, const TargetMemory& memory,
                const std::function<bool()>& stood_still);
  // prof hears of a fork milliseconds late. Until then the child is read as its parent would be, and the words wait for
  // a call of deliver_early() that finds it watched.
  void read_child_now(const ProbeSource& source, u32 parent, const ProbedThread& thread, u64 time_ns,
                      const TargetMemory& memory, const std::function<bool()>& stood_still);
  void deliver_early();

  // The process runs another program from now on, or is another process. What has been captured stays.
  void end_process(u32 pid);
  // No sample from before then is still to come.
  void forget(u64 before_ns);

 private:
  friend ProbedProcess;
  using State = ProbedProcess::State;
  using Readings = std::vector<std::pair<std::shared_ptr<State>, std::vector<u64>>>;
  struct Early {
    const SampleProbe* probe = nullptr;
    ProbedThread thread;
    u64 time_ns = 0;
    std::vector<u64> words;
  };

  std::vector<std::shared_ptr<State>> states_of(u32 pid) const;
  Readings run_routines(const ProbeSource& source, u32 pid, const ProbedThread& thread,
                        const TargetMemory& memory) const;
  void keep(State& state, const ProbedThread& thread, CaptureTime time, std::vector<u64> words,
            std::optional<ProbeMiss> miss);

  std::vector<std::shared_ptr<ProbeSource>> sources_;
  std::atomic<size_t> kept_bytes_ = 0;
  std::atomic<u64> familiar_ = 0;
  std::mutex early_mutex_;  // taken first
  std::vector<Early> early_;
  std::atomic<bool> has_early_ = false;
  mutable std::shared_mutex mutex_;
  std::multimap<u32, std::shared_ptr<State>> states_;  // by pid, the oldest first
};

}  // namespace prof
