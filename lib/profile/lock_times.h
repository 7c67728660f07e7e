// Sums the waits of a recording of wall time by their locks, and by who ended them.
#pragma once

#include "profile/function_names.h"

namespace prof {

// One end of a wait. The functions are the innermost few that are the program's own, and not its libraries' means of
// waiting and waking.
struct WaitParty {
  std::string who;  // a waiter's command, or the frame that stands for a waker
  std::vector<const FunctionName*> functions;
};

struct LockTimes {
  u32 thread = 0;  // one of its process's
  u32 detail = 0;
  ThreadState state = ThreadState::Lock;
  Weight weight;  // the samples are waits
  u32 longest_us = 0;
  WaitParty top_waiter;
  u64 top_waiter_ns = 0;
  std::optional<WaitParty> top_holder;
  u64 top_holder_ns = 0;
};

struct WakerTimes {
  ThreadState state = ThreadState::Lock;
  Weight weight;
  WaitParty waiter;
  WaitParty waker;
};

// The longest come first in both. They point into the FunctionNames.
struct WaitTimes {
  std::vector<LockTimes> locks;
  std::vector<WakerTimes> wakers;
};

WaitTimes sum_wait_times(const Profile& profile, const FunctionNames& names, u32 event);

}  // namespace prof
