// What `record --wall` opens: for each cgroup, cpu-clock with switch records, and a sample of every context switch.
// Both write to the sample rings, so a CPU's switches and their stacks are in order, and are lost together.
// So does a sample of every wake-up, which ends a wait and starts the wait for a CPU.
#pragma once

#include "events/catalog.h"
#include "perfdata/metadata.h"
#include "session/record_options.h"

namespace prof {

// Refuses whatever would hide some of a thread's switches, or why it made them.
Status check_wall_request(const RecordOptions& options);

// Follows each of the clock events with one that samples context switches in its cgroup.
Status add_switch_events(std::vector<EventSpec>& clocks, EventCatalog& catalog);

// A wake-up happens in the waker or in an interrupt, so only an event of the whole machine sees all of a thread's.
Status add_wake_up_event(std::vector<EventSpec>& specs, EventCatalog& catalog, const Roots& roots);

// For a user from whom the kernel is hidden, in place of the opener's notices of that.
void explain_stackless_waits(Metadata& metadata);

}  // namespace prof
