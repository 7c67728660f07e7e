// The second pass: turns the extents that the first found back into runs of records.
#pragma once

#include "perfdata/input.h"
#include "perfdata/recording.h"
#include "perfdata/surveyor.h"

namespace prof {

using BatchVisitor = std::function<bool(size_t worker, const Batch& batch)>;

Status read_extents(const Input& input, std::span<const Extent> extents, size_t workers, const BatchVisitor& visit);

}  // namespace prof
