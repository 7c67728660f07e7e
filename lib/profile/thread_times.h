// Each thread's wall time, split by state.
#pragma once

#include <array>
#include <numeric>

#include "profile/thread_states.h"

namespace prof {

struct ThreadTimes {
  u32 thread = 0;  // under the name that it had longest
  std::array<u64, kThreadStateCount> by_state_ns{};

  u64 in(ThreadState state) const { return by_state_ns[static_cast<size_t>(state)]; }
  u64 total_ns() const { return std::accumulate(by_state_ns.begin(), by_state_ns.end(), u64{0}); }
};

// Those that most wanted a CPU or a disk come first.
std::vector<ThreadTimes> split_thread_times(const Profile& profile, u32 event);

struct IdleThreads {
  std::vector<bool> by_thread;
  size_t count = 0;  // a thread with several names is one
};

// A thread is idle if it spent 99% of its time in waits that may be for work: not for a CPU, a disk or a held lock.
IdleThreads find_idle_threads(const Profile& profile);

}  // namespace prof
