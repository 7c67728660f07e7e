// Continues the stack of a sample in C, or in the growing of a stack, with the goroutine that the work is for.
//
// Both run on the thread's own stack, and only rbp leads from there to the goroutine's, which is elsewhere and so not
// in the sample's copy. C without frame pointers overwrites rbp, and recent versions of morestack clear it. A probe
// therefore finds the goroutine as Go's runtime would, and walks its frame pointers.
#pragma once

#include "runtimes/live_runtime.h"

namespace prof::go {

std::unique_ptr<LiveRuntime> start_goroutine_stacks(const RuntimeContext& context);

}  // namespace prof::go
