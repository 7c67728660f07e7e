// When a recording's Intel PT traces ran.
#pragma once

#include "perfdata/recording.h"

namespace prof {

struct SymbolOptions;

// From the first thing that decoding gives to the last, which takes a whole decoding. Nothing if it has no times.
Result<std::optional<TimeRange>> trace_times(const Recording& recording, const SymbolOptions& options);

}  // namespace prof
