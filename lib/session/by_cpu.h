// Sampling a command, tasks or cgroups with events of whole CPUs.
//
// An event of a task or a cgroup is stopped and started at every context switch, and a timer then has to be set twice.
// That doubles the CPU time of a service that switches often, and the profile shows the switch. Such events are also
// copied for each new thread, take descriptors by the thread, and start a task's period anew, which hides short tasks.
// An event of a CPU has none of these faults. Its price is a short interrupt for whatever else runs there.
#pragma once

#include "perfdata/metadata.h"
#include "session/gate.h"
#include "session/sampling_plan.h"

namespace prof {

struct ByCpu {
  static constexpr size_t kKeptByKernel = ~size_t{0};

  // For each stored event, the open event of whole CPUs that its samples must be picked from. Several cgroups share
  // one. Empty if there is none.
  std::vector<size_t> sources;
  std::optional<Gate> gate;
  bool all_events = false;  // no event is left to the kernel

  bool covers(size_t stored) const { return stored < sources.size() && sources[stored] != kKeptByKernel; }
};

// The plan for that, if some of `specs` suit it.
struct ByCpuPlan {
  ByCpu by_cpu;
  SamplingPlan sampling;
  Target target;  // to open the events on
};
std::optional<ByCpuPlan> plan_by_cpu(std::vector<EventSpec> specs, SamplingOptions options, const Target& target,
                                     const Roots& roots);

// Turns the events that were opened for cgroups into one stored event for each of `specs`.
void share_among_cgroups(const ByCpu& by_cpu, std::span<const EventSpec> specs, Metadata& metadata);

}  // namespace prof
