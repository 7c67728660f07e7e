// Carries out a plan, for every command alike.
#pragma once

#include "events/event_set.h"

namespace prof {

// Everything is left disabled. `kernel` must outlive the set; `roots` serves to explain a refusal.
Result<EventSet> open_events(const EventPlan& plan, Kernel& kernel, const Roots& roots);

}  // namespace prof
