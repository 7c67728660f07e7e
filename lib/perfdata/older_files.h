// Works out what a recording does not state because it is perf's or an earlier prof's. No other code looks into the
// words of a warning or of the recorded command line.
#pragma once

#include "perfdata/metadata.h"

namespace prof {

// Warnings keep their words, and those that code tells apart get their kinds. The extent is inferred if it is unknown.
void complete_older_metadata(Metadata& metadata);

}  // namespace prof
