// How far a function that nothing describes goes, judging by its instructions.
#pragma once

#include "base/cursor.h"

namespace prof {

// The size of the x86-64 or arm64 code that is sure to belong with the first instruction of `code`: what it runs into
// or branches to on a condition. 0 if no end is in sight.
u64 reachable_code_size(u16 machine, Bytes code);

}  // namespace prof
