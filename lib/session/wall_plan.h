// What `record --wall` opens: for each cgroup, cpu-clock with switch records, and a sample of every context switch.
// Both write to the sample rings, so a CPU's switches and their stacks are in order, and are lost together.
// So does a sample of every wake-up, which ends a wait and starts the wait for a CPU.
#pragma once

#include "events/catalog.h"
#include "perfdata/metadata.h"
#include "records/sample.h"
#include "session/record_options.h"

namespace prof {

// Refuses whatever would hide some of a thread's switches, or why it made them.
Status check_wall_request(const RecordOptions& options);

// Follows each of the clock events with one that samples context switches in its cgroup.
Status add_switch_events(std::vector<EventSpec>& clocks, EventCatalog& catalog);

// A wake-up happens in the waker or in an interrupt, so only an event of the whole machine sees all of a thread's.
Status add_wake_up_event(std::vector<EventSpec>& specs, EventCatalog& catalog, const Roots& roots);

// After that event. sched_wakeup may fire on the woken thread's CPU, but sched_waking always does so in the waker. The
// kernel keeps the events that copy stacks to the target; a BPF gate on a tracepoint would act for all its users.
Status add_waker_events(std::vector<EventSpec>& specs, EventCatalog& catalog, const SamplingOptions& options);

// Gives the event of switches the fields that say which futex a thread waits for. The recorder turns the registers into
// the address.
void ask_for_futexes(Attr& attr);
bool notes_futexes(const Attr& attr);
// That address, or 0, from a sample as the kernel wrote it.
u64 futex_of_switch(const Attr& attr, const Sample& sample);

// For a user from whom the kernel is hidden, in place of the opener's notices of that.
void explain_stackless_waits(Metadata& metadata);

}  // namespace prof
