#include "profile/thread_times.h"

#include <algorithm>
#include <map>

namespace prof {
namespace {

constexpr u64 kIdleBusyRatio = 100;

using ThreadIdentity = std::tuple<u32, u32, u32, u64>;

ThreadIdentity identity_of_thread(const Profile::Thread& thread) {
  return {thread.host, thread.pid, thread.tid, thread.born};
}

bool may_wait_for_work(const Profile& profile, const Profile::Entry& entry) {
  using enum ThreadState;
  if (entry.state == Lock) return !waits_for_held_lock(profile, entry.stack);
  return entry.state == Network || entry.state == Sleep || entry.state == Other || entry.state == Blocked;
}

}  // namespace

std::vector<ThreadTimes> split_thread_times(const Profile& profile, u32 event) {
  std::vector<ThreadTimes> by_name(profile.threads.size());
  for (const Profile::Entry& entry : profile.entries) {
    if (entry.event == event)
      by_name[entry.thread].by_state_ns[static_cast<size_t>(entry.state)] += entry.weight.period;
  }
  std::map<ThreadIdentity, ThreadTimes> sums;
  for (u32 id = 0; id < by_name.size(); ++id) {
    if (by_name[id].total_ns() == 0) continue;
    ThreadTimes& sum = sums.try_emplace(identity_of_thread(profile.threads[id]), ThreadTimes{id}).first->second;
    if (by_name[id].total_ns() > by_name[sum.thread].total_ns()) sum.thread = id;
    for (size_t state = 0; state < kThreadStateCount; ++state) sum.by_state_ns[state] += by_name[id].by_state_ns[state];
  }
  std::vector<ThreadTimes> threads;
  threads.reserve(sums.size());
  for (const auto& [identity, sum] : sums) threads.push_back(sum);
  std::ranges::stable_sort(threads, std::greater(), [](const ThreadTimes& times) {
    return times.in(ThreadState::Running) + times.in(ThreadState::Runnable) + times.in(ThreadState::Disk);
  });
  return threads;
}

IdleThreads find_idle_threads(const Profile& profile) {
  struct Time {
    u64 all_ns = 0;
    u64 busy_ns = 0;
    bool is_idle() const { return busy_ns < all_ns / kIdleBusyRatio; }
  };
  std::map<ThreadIdentity, Time> times;
  for (const Profile::Entry& entry : profile.entries) {
    Time& time = times[identity_of_thread(profile.threads[entry.thread])];
    time.all_ns += entry.weight.period;
    if (!may_wait_for_work(profile, entry)) time.busy_ns += entry.weight.period;
  }
  IdleThreads idle;
  for (const auto& [identity, time] : times) idle.count += time.is_idle();
  for (const Profile::Thread& thread : profile.threads)
    idle.by_thread.push_back(times[identity_of_thread(thread)].is_idle());
  return idle;
}

}  // namespace prof
