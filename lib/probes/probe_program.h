// The BPF program around one probe's routine. It finds out whether the sampled process has the probe on, describes the
// thread, sends the words, and goes on to the next probe's program. It never drops a sample.
#pragma once

#include "runtimes/bpf_routine.h"
#include "runtimes/kernel_tasks.h"

namespace prof {

// The value for a pid in a probe's map of processes.
struct ProbeSwitch {
  ProbeParameters parameters{};
  u64 since_ns = 0;  // on CLOCK_MONOTONIC; a process that is younger has only been given the same pid
};

// What is sent: the same part of a BpfCapture. Its words follow.
struct SentCapture {
  static constexpr u32 kNoRoom = ~u32{0};         // as the count
  static constexpr u32 kByParent = u32{1} << 16;  // added to the probe's index: it ran with the parent's parameters

  u64 time_ns;    // on CLOCK_MONOTONIC
  u64 sample_ns;  // the sample's own time; 0 where the kernel reads that clock only after the program has run
  u32 probe;
  u32 count;
  ProbedThread thread;
};

struct ProbeProgramPlan {
  TaskLayout tasks;
  std::optional<u32> pid_namespace;  // the inode of prof's, unless it is the machine's first
  bool follows_forks = true;
  const Fd& processes;
  const Fd& scratch;  // a BpfCapture for each CPU
  const Fd& ring;
  size_t ring_size = 0;
  const Fd& programs;
  u32 index = 0;               // in `programs`
  bool at_tracepoint = false;  // and not at a sampling event
};

inline constexpr const char* kWakerProgramName = "prof_waker";

Result<Fd> load_probe_program(const SampleProbe& probe, const ProbeProgramPlan& plan);

}  // namespace prof
