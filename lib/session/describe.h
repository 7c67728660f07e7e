// The metadata that a recording starts with.
#pragma once

#include "perfdata/metadata.h"
#include "session/record_options.h"

namespace prof {

Result<Metadata> describe_recording(const EventSet& events, const RecordOptions& options, const Target& target,
                                    EventCatalog& catalog);

}  // namespace prof
