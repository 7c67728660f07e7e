// What a CPU with several types of core needs when the kernel refuses a generic event for one of them.
#pragma once

#include "events/event_set.h"

namespace prof {

// The upper half of a generic event's config names its PMU, which Arm's drivers understand only since Linux 6.6.
// Gives `spec` another form that reaches the same PMU in `scope`. False when there is none.
bool avoid_extended_type(EventSpec& spec, const Scope& scope, const Roots& roots);

// Where `opened` has cpu-clock in place of one core type's event, makes `plan` have one cpu-clock for all the types,
// so that the profile is not split. False when it changed nothing.
bool join_substituted_core_types(std::span<const OpenEvent> opened, EventPlan& plan);

}  // namespace prof
