// The CPU time that processes have used.
#pragma once

#include <sys/time.h>

#include "base/types.h"
#include "host/roots.h"

namespace prof {

inline u64 to_ns(timeval time) { return time.tv_sec * kNsPerSecond + time.tv_usec * 1000; }

// Of the processes and the children that they have waited for, to a clock tick each. `with_reaped` adds the children
// that the caller has waited for.
u64 read_cpu_ns(const Roots& roots, std::span<const int> pids, bool with_reaped);

}  // namespace prof
