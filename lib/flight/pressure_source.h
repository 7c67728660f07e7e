// A trigger on the kernel's pressure stall information.
#pragma once

#include "flight/trigger_source.h"
#include "flight/trigger_syntax.h"

namespace prof {

// Of the whole machine without a cgroup. Fails if the kernel would not take the threshold.
Result<std::unique_ptr<TriggerSource>> open_pressure_source(const ParsedTrigger& trigger,
                                                            const std::optional<Cgroup>& cgroup, clockid_t clock,
                                                            const Roots& roots);

}  // namespace prof
