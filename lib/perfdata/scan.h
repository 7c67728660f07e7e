// The first pass over a recording.
#pragma once

#include "perfdata/container.h"
#include "perfdata/surveyor.h"

namespace prof {

// Follows the chain of records through the container's data, as for any perf.data. False, at once, on meeting a
// block that prof sealed.
Result<bool> scan_records(const Input& input, const Container& container, Surveyor& surveyor);

// Reads prof's sealed blocks wherever in the input they lie, trusting nothing else. False when there are none near
// its start.
Result<bool> scan_blocks(const Input& input, Surveyor& surveyor);

}  // namespace prof
