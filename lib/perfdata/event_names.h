// The places other than the event-description feature where recordings name their events.
#pragma once

#include "perfdata/metadata.h"

namespace prof {

// An entry of the old event-type section, or the body of such a record: a config and a name.
void apply_event_type(Bytes entry, std::vector<RecordedEvent>& events);

// Names those still without one: from simpleperf's list, from the tracepoint formats, or else from the attr.
void name_remaining_events(Metadata& metadata);

}  // namespace prof
