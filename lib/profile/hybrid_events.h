// A hybrid CPU has a PMU for each type of core, so what was asked for as one event is recorded as several:
// cpu_core/cycles/P and cpu_atom/cycles/P.
#pragma once

#include "profile/profile.h"

namespace prof {

// Makes each such set one event, named as in "cycles:P". False when there is none.
bool merge_hybrid_events(Profile& profile);

// "cycles:P" for either of those, and nothing for an event that cannot be in such a set.
std::optional<std::string> name_on_all_cores(std::string_view name);

// Whether there is such a set.
bool is_split_by_core_type(const Profile& profile);

}  // namespace prof
