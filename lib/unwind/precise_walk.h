// The stack of a sample whose address the hardware recorded (PEBS, IBS) some time before its registers were taken.
//
// The kernel puts that address in place of the registers' own, so they do not fit it: after a call, a return, a push
// or a pop, the stack pointer has moved. The kernel's chain starts with the address that they do fit. Without a chain
// they are taken to be from just after the sampled instruction, where PEBS leaves them.
#pragma once

#include "unwind/stack_walk.h"

namespace prof {

// As walk_stack. `input.registers.pc` is the recorded address, and stays the innermost frame.
Unwound walk_precise_stack(WalkTools& tools, const WalkInput& input, std::vector<u64>& chain);

}  // namespace prof
