// What to measure: a command, running tasks, or CPUs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "host/cpus.h"

namespace prof {

// As the user asked.
struct TargetRequest {
  std::vector<std::string> command;
  std::vector<int> pids;
  std::vector<int> tids;
  bool all_cpus = false;
  std::optional<CpuList> cpus;
  bool inherit = true;
  bool inherit_given = false;  // by a flag; otherwise sampling with -t alone keeps to those threads, as in perf
  bool per_thread = false;     // one ring for each thread instead of each CPU, which rules out inheritance
  bool has_cgroups = false;
};

struct TargetThread {
  int pid = 0;
  int tid = 0;
  bool operator==(const TargetThread&) const = default;
  bool operator<(const TargetThread& other) const { return pid != other.pid ? pid < other.pid : tid < other.tid; }
};

// As found on the machine.
struct Target {
  enum class Kind { Launched, Attached, CpuWide };
  Kind kind = Kind::CpuWide;
  std::vector<TargetThread> threads;  // none when CPU-wide
  std::vector<int> processes;         // attached as a whole, so `threads` has all that they had
  CpuList cpus;                       // -C, else every online CPU
  CpuList online;
  bool inherit = true;
  bool samples_inherit = true;  // false: only events without a ring do
  bool per_thread = false;
  std::vector<Notice> notices;
};

// `workload_pid` is the process that is waiting to run the request's command.
Result<Target> resolve_target(const TargetRequest& request, std::optional<int> workload_pid, const Roots& roots);

// The threads that `processes` have now, ascending.
std::vector<TargetThread> threads_of(std::span<const int> processes, const Roots& roots);

}  // namespace prof
