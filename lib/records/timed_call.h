// What `prof latency` adds to the sample that it takes as a call ends.
#pragma once

#include "base/types.h"

namespace prof {

struct TimedCall {
  u64 start_ns = 0;  // on the monotonic clock
  u64 duration_ns = 0;
  u32 span = 0;   // which of the functions, pairs of probes and system calls that are timed
  u32 error = 0;  // a system call's errno
};

}  // namespace prof
