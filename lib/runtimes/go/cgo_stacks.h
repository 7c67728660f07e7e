// Continues the stack of a sample in C with the goroutine that made the call.
//
// C runs on the thread's own stack, and only rbp leads from there to the goroutine's, which is elsewhere and so not in
// the sample's copy. C without frame pointers overwrites rbp. A probe therefore finds the goroutine as Go's runtime
// would, and walks its frame pointers. The goroutine's stack neither changes nor moves while it is in C.
#pragma once

#include "runtimes/live_runtime.h"

namespace prof::go {

std::unique_ptr<LiveRuntime> start_cgo_stacks(SampleProbes& probes);

}  // namespace prof::go
