// Empties a ring without the unfilled part of each stack copy, which is most of what the ring holds.
#pragma once

#include "events/ring.h"
#include "records/event_table.h"
#include "records/sample.h"

namespace prof {

// As Ring::drain_into. `events` are as the kernel writes their samples. A trimmed sample is for the stack stage alone.
bool drain_trimmed(Ring& ring, const EventTable& events, Buffer& out);

// If `record`, which `sample` was parsed from, was trimmed, gives the sample the room and flags that it had.
void restore_trimmed(Record record, Sample& sample);

}  // namespace prof
