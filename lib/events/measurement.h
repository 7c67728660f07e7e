// What every measuring command is told: which events, on what, and for how long.
#pragma once

#include "events/cgroup_pairing.h"
#include "events/run.h"
#include "events/syntax.h"

namespace prof {

struct Measurement {
  std::vector<EventRequest> events;  // none: the command's default
  CgroupRequest cgroups;
  TargetRequest target;
  RunOptions run;
  std::optional<double> max_overhead_percent;  // of the target's time, for probes; none for the default
};

}  // namespace prof
