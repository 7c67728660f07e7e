// `prof agent`: samples for good, and writes an ordinary recording for each interval.
#pragma once

#include "capture/supervisor.h"
#include "flight/flight_options.h"

namespace prof {

struct AgentOptions {
  static constexpr u64 kDefaultFrequency = 19;

  std::string dir;                   // which exists, and is this agent's alone
  u64 every_ns = 60 * kNsPerSecond;  // at least 100 ms
  // With any triggers, captures go to DIR/captures, which is made if need be.
  FlightOptions flight;
};

// What the agent itself has used.
struct AgentCost {
  u64 elapsed_ns = 0;
  u64 cpu_ns = 0;
  u32 cpus = 1;  // of the machine
  u64 resident_bytes = 0;
  u64 written_bytes = 0;
};

// "0.12% of 2 CPUs, 41 MB of memory, 96 MB a day"
std::string describe_cost(const AgentCost& cost);

struct FinishedInterval {
  std::string path;
  u64 samples = 0;
  u64 bytes = 0;
  AgentCost cost;  // since the agent began to sample
};

// notice() and loss() are called on the thread of run_agent(). The functions below are called one at a time on a
// thread that may wait for the disk, without holding up the sampling. They may call notice() and loss() only if those
// are safe on any thread.
class AgentListener : public RecordingListener {
 public:
  // With an empty path before each interval's file is made, and with its path before each write. On a failure the
  // rest of that interval is lost, which run_agent() tells, and the next is tried.
  virtual Status make_room(const std::string& /*growing_path*/) { return {}; }
  // Once in each interval for each cgroup with samples in it, within a few seconds of the first.
  virtual std::optional<CgroupLabel> label(const std::string& /*cgroup_path*/) { return std::nullopt; }
  // The file is on the disk, and will not change again.
  virtual void finished(const FinishedInterval& /*interval*/) {}
};

struct AgentOutcome {
  u64 intervals = 0;
  u64 lost_intervals = 0;
  u64 captures = 0;
  u64 failed_captures = 0;
  AgentCost cost;
  int exit_status = 0;  // the command's, or 1 if an interval or a capture was lost
};

// Without a target in `record` it samples the machine. `record.output` is not used. -F (sampling.frequency) is the rate
// of the intervals. It ends as a recording does: on SIGINT or SIGTERM, after --duration, or with its target.
Result<AgentOutcome> run_agent(RecordOptions record, const AgentOptions& options, Kernel& kernel, const Roots& roots,
                               AgentListener& listener);

}  // namespace prof
