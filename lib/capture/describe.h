// The metadata that a recording starts with.
#pragma once

#include "capture/record_options.h"
#include "perfdata/metadata.h"

namespace prof {

Result<Metadata> describe_recording(const EventSet& events, const RecordOptions& options, const Target& target,
                                    EventCatalog& catalog);

}  // namespace prof
