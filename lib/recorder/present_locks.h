// The futexes that threads were already waiting for when a recording of wall time began. In a hang, those are the locks
// that matter.
#pragma once

#include "pipeline/tracker.h"

namespace prof {

// `opening` is what WallWatch::begin() gave.
std::vector<Attachment> find_present_locks(std::span<const Attachment> opening, Tracker& tracker, clockid_t clock);

}  // namespace prof
