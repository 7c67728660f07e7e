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

// Reads a recording of prof's that another tool has copied record by record, up to `data_end`. perf keeps compressed
// blocks as they are, and drops the seals of plain ones and the end mark. False unless that explains all that is there.
Result<bool> scan_rewritten_blocks(const Input& input, u64 data_end, Surveyor& surveyor);

}  // namespace prof
