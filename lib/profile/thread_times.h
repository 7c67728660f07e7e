// Each thread's wall time, split by state.
#pragma once

#include <array>
#include <numeric>

#include "profile/thread_states.h"

namespace prof {

// A thread counts as idle if it did anything else for less than one part in this many.
inline constexpr u64 kIdleBusyRatio = 100;

struct ThreadTimes {
  u32 thread = 0;  // under the name that it had longest
  std::array<u64, kThreadStateCount> by_state_ns{};

  u64 in(ThreadState state) const { return by_state_ns[static_cast<size_t>(state)]; }
  u64 total_ns() const { return std::accumulate(by_state_ns.begin(), by_state_ns.end(), u64{0}); }
  bool is_idle() const { return total_ns() - in(ThreadState::Idle) < total_ns() / kIdleBusyRatio; }
};

// Those that most wanted a CPU, a lock or a disk come first.
std::vector<ThreadTimes> split_thread_times(const Profile& profile, u32 event);

// Of a table's row. People see such rows last, since a pool's idle threads would outweigh everything that matters.
bool is_mostly_idle(const Profile& profile, std::span<const u32> entries);

// The time in one state, and for one purpose if name_waits() has given any.
struct Activity {
  ThreadState state = ThreadState::Running;
  std::string_view purpose;  // held by the Profile
  u64 ns = 0;
  size_t threads = 0;
};

// All but idleness, the longest first.
std::vector<Activity> list_activities(const Profile& profile, u32 event);

struct IdleThreads {
  std::vector<bool> by_thread;
  size_t count = 0;  // a thread with several names is one
};

// Those that did hardly anything but wait in ways that WaitJudge::may_be_idle().
IdleThreads find_idle_threads(const Profile& profile);

}  // namespace prof
