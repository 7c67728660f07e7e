// The walk of a 32-bit x86 task's stack: by its tables, else by its frame pointers, and beyond the copy by the
// kernel's.
#pragma once

#include "unwind/i386_tables.h"
#include "unwind/stack_walk.h"

namespace prof {

// As walk_stack. `input.registers` are numbered as on x86-64.
Unwound walk_i386_stack(I386Tables& tables, const WalkInput& input, std::vector<u64>& chain);

}  // namespace prof
