#include "profile/lock_times.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>

#include "profile/stack_roots.h"
#include "profile/wait_clues.h"
#include "profile/wakers.h"

namespace prof {
namespace {

constexpr size_t kPartyFunctions = 3;

// Numbers the distinct waiters and wakers.
class WaitParties {
 public:
  WaitParties(const Profile& profile, const FunctionNames& names)
      : profile_(profile), names_(names), traits_(traits_of_locations(profile)) {}

  struct Pair {
    u32 waiter = 0;
    std::optional<u32> waker;
  };
  Pair of(const Profile::Entry& entry) {
    const auto [found, added] = pairs_.try_emplace({entry.thread, entry.stack});
    if (!added) return found->second;
    const SplitStack split = split_at_waker(profile_, entry.stack);
    found->second.waiter = number({profile_.threads[entry.thread].comm, own_functions(split.waiter)});
    if (split.mark)
      found->second.waker = number({names_.of(profile_.function_at(*split.mark)).full, own_functions(split.waker)});
    return found->second;
  }

  const WaitParty& operator[](u32 id) const { return parties_[id]; }
  // Ids depend on how the recording was read, so they must not decide a tie.
  const std::string& order_of(u32 id) const { return *orders_[id]; }

 private:
  u32 number(WaitParty party) {
    std::string order = party.who;
    for (const FunctionName* function : party.functions) (order += '\0') += function->full;
    const auto [found, added] = ids_.try_emplace(std::move(order), static_cast<u32>(parties_.size()));
    if (added) {
      parties_.push_back(std::move(party));
      orders_.push_back(&found->first);
    }
    return found->second;
  }

  // Without a name of the program's own, a stack gives an address there, or else its innermost function in user space.
  std::vector<const FunctionName*> own_functions(std::span<const LocationId> stack) {
    std::vector<const FunctionName*> own;
    const FunctionName* innermost = nullptr;
    const FunctionName* unnamed = nullptr;
    for (const LocationId location : stack) {
      const LocationTraits traits = traits_[location];
      if (traits.in_kernel || traits.not_code || (traits.in_runtime && traits.unnamed)) continue;
      for (const Profile::Frame& frame : profile_.frames_of(location)) {
        const FunctionName& name = names_.of(frame.function);
        if (innermost == nullptr) innermost = &name;
        const auto [plumbing, added] = plumbing_.try_emplace(frame.function);
        if (added) plumbing->second = read_wait_clues(profile_, profile_.functions[frame.function]).plumbing;
        if (plumbing->second) continue;
        if (traits.unnamed) {
          if (unnamed == nullptr) unnamed = &name;
          continue;
        }
        own.push_back(&name);
        if (own.size() == kPartyFunctions) return own;
      }
    }
    if (own.empty() && innermost != nullptr) own.push_back(unnamed != nullptr ? unnamed : innermost);
    return own;
  }

  const Profile& profile_;
  const FunctionNames& names_;
  const std::vector<LocationTraits> traits_;
  absl::flat_hash_map<std::pair<u32, StackId>, Pair> pairs_;
  absl::flat_hash_map<FunctionId, bool> plumbing_;
  std::map<std::string, u32> ids_;
  std::vector<WaitParty> parties_;
  std::vector<const std::string*> orders_;
};

struct LockSums {
  LockTimes times;
  std::map<u32, u64> waiters_ns;
  std::map<u32, u64> holders_ns;
};

// The innermost function with the most time, whichever threads ran it and whoever called it. Those with the most time
// there stand for it.
std::pair<WaitParty, u64> find_top_party(const std::map<u32, u64>& times_ns, const WaitParties& parties) {
  const auto innermost = [&](u32 id) -> std::string_view {
    return parties[id].functions.empty() ? parties[id].who : parties[id].functions[0]->full;
  };
  std::map<std::string_view, u64> by_function;
  for (const auto& [id, ns] : times_ns) by_function[innermost(id)] += ns;
  const u32 top = std::ranges::max_element(times_ns, {}, [&](const auto& party) {
                    return std::tie(by_function[innermost(party.first)], party.second, parties.order_of(party.first));
                  })->first;
  return {parties[top], by_function[innermost(top)]};
}

}  // namespace

WaitTimes sum_wait_times(const Profile& profile, const FunctionNames& names, u32 event) {
  const bool with_wakers = has_wakers(profile);
  if (!with_wakers && profile.details.size() == 1) return {};
  WaitParties parties(profile, names);
  std::map<std::tuple<Profile::Thread::Task, std::string_view, ThreadState>, LockSums> locks;
  std::map<std::tuple<std::string_view, std::string_view, ThreadState>, WakerTimes> wakers;
  for (const Profile::Entry& entry : profile.entries) {
    if (entry.event != event || entry.state <= ThreadState::Runnable || (entry.detail == 0 && !with_wakers)) continue;
    const auto [waiter, waker] = parties.of(entry);
    if (waker) {
      const auto [found, added] = wakers.try_emplace({parties.order_of(waiter), parties.order_of(*waker), entry.state});
      if (added) found->second = {entry.state, {}, parties[waiter], parties[*waker]};
      found->second.weight += entry.weight;
    }
    if (entry.detail == 0) continue;
    LockSums& lock = locks[{profile.threads[entry.thread].task(true), profile.details[entry.detail], entry.state}];
    lock.times.thread = entry.thread;
    lock.times.detail = entry.detail;
    lock.times.state = entry.state;
    lock.times.weight += entry.weight;
    lock.times.longest_us = std::max(lock.times.longest_us, entry.longest_us);
    lock.waiters_ns[waiter] += entry.weight.period;
    if (waker && parties[*waker].who != kNotWokenMark) lock.holders_ns[*waker] += entry.weight.period;
  }

  WaitTimes sums;
  for (auto& [key, lock] : locks) {
    LockTimes& times = sums.locks.emplace_back(std::move(lock.times));
    std::tie(times.top_waiter, times.top_waiter_ns) = find_top_party(lock.waiters_ns, parties);
    if (!lock.holders_ns.empty())
      std::tie(times.top_holder, times.top_holder_ns) = find_top_party(lock.holders_ns, parties);
  }
  for (auto& [key, times] : wakers) sums.wakers.push_back(std::move(times));
  const auto time_of = [](const auto& times) { return times.weight.period; };
  std::ranges::stable_sort(sums.locks, std::greater(), time_of);
  std::ranges::stable_sort(sums.wakers, std::greater(), time_of);
  return sums;
}

}  // namespace prof
