// A spell or a CPU sample at its place in time, for a view that does not sum them.
#pragma once

#include "profile/profile.h"

namespace prof {

struct WallMoment {
  u64 from_ns = 0;
  u64 to_ns = 0;  // excluded; the same for a sample
  u32 thread = 0;
  StackId stack = 0;  // as in the Profile's entries; a spell on the CPU has that of time without samples
  ThreadState state = ThreadState::Running;

  bool is_sample() const { return from_ns == to_ns; }
};

}  // namespace prof
