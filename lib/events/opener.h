// Carries out a plan, for every command alike.
#pragma once

#include "events/event_set.h"

namespace prof {

// Everything is left disabled. `kernel` must outlive the set; `roots` serves to explain a refusal.
Result<EventSet> open_events(const EventPlan& plan, Kernel& kernel, const Roots& roots);

// Opens the set's CPU-wide and cgroup counters on `cpu` anew, as they were: they write to the same rings, their counts
// go on, and they are enabled if the set is. Those of a removed cgroup are left out. CpuFollower knows when to call it.
Status reopen_cpu(EventSet& set, int cpu);
// The same for the counters of the cgroup at `directory`, which has been made again and now has `id`. CgroupFollower
// knows when to call it. After a failure, it may be called again.
Status reopen_cgroup(EventSet& set, const std::string& directory, u64 id);

}  // namespace prof
