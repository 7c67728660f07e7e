// Whether events had a hardware counter for all of their time. The kernel shares too few counters in turns, and
// gives none to an event that never fits, without an error in either case.
#pragma once

#include "events/event_set.h"

namespace prof {

bool needs_hardware_counter(const Attr& attr);

// Of the pinned events that the kernel has given up on.
std::vector<Notice> explain_evictions(const EventSet& events);
// Of those, and of the sampled events that were without a counter for a noticeable part of their time.
std::vector<Notice> explain_counter_shortage(const EventSet& events);

}  // namespace prof
