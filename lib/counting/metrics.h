// The figure derived from each row: CPUs utilized, GHz, instructions per cycle, a miss ratio or a rate.
#pragma once

#include "counting/period.h"

namespace prof {

// A ratio is only ever of two events of one place, cgroup, PMU and set of privilege levels.
void derive_metrics(Period& period);

}  // namespace prof
