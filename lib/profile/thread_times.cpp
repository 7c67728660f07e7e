#include "profile/thread_times.h"

#include <algorithm>
#include <map>
#include <set>

#include "profile/wait_purpose.h"

namespace prof {
namespace {

using ThreadIdentity = std::tuple<u32, u32, u32, u64>;

ThreadIdentity identity_of_thread(const Profile::Thread& thread) {
  return {thread.host, thread.pid, thread.tid, thread.born};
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
    using enum ThreadState;
    return times.in(Running) + times.in(Runnable) + times.in(Lock) + times.in(Gil) + times.in(Disk);
  });
  return threads;
}

bool is_mostly_idle(const Profile& profile, std::span<const u32> entries) {
  if (entries.empty() || !profile.events[profile.entries[entries[0]].event].wall) return false;
  ThreadTimes times;
  for (const u32 index : entries)
    times.by_state_ns[static_cast<size_t>(profile.entries[index].state)] += profile.entries[index].weight.period;
  return times.is_idle();
}

std::vector<Activity> list_activities(const Profile& profile, u32 event) {
  struct Sum {
    u64 ns = 0;
    std::set<ThreadIdentity> threads;
  };
  std::map<std::pair<ThreadState, std::string_view>, Sum> sums;
  for (const Profile::Entry& entry : profile.entries) {
    if (entry.event != event || entry.state == ThreadState::Idle || entry.weight.period == 0) continue;
    const LocationId innermost = profile.locations_of(entry.stack).front();
    const std::string& symbol = profile.functions[profile.function_at(innermost)].symbol;
    Sum& sum = sums[{entry.state, is_state_mark(profile, innermost) ? split_wait_name(symbol).purpose : ""}];
    sum.ns += entry.weight.period;
    sum.threads.insert(identity_of_thread(profile.threads[entry.thread]));
  }
  std::vector<Activity> activities;
  activities.reserve(sums.size());
  for (const auto& [key, sum] : sums) activities.push_back({key.first, key.second, sum.ns, sum.threads.size()});
  std::ranges::stable_sort(activities, std::greater(), &Activity::ns);
  return activities;
}

IdleThreads find_idle_threads(const Profile& profile) {
  struct Time {
    u64 all_ns = 0;
    u64 busy_ns = 0;
    bool is_idle() const { return busy_ns < all_ns / kIdleBusyRatio; }
  };
  std::map<ThreadIdentity, Time> times;
  WaitJudge judge(profile);
  for (const Profile::Entry& entry : profile.entries) {
    Time& time = times[identity_of_thread(profile.threads[entry.thread])];
    time.all_ns += entry.weight.period;
    if (!judge.may_be_idle(entry.stack, entry.state)) time.busy_ns += entry.weight.period;
  }
  IdleThreads idle;
  for (const auto& [identity, time] : times) idle.count += time.is_idle();
  for (const Profile::Thread& thread : profile.threads)
    idle.by_thread.push_back(times[identity_of_thread(thread)].is_idle());
  return idle;
}

}  // namespace prof
