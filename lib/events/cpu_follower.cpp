#include "events/cpu_follower.h"

#include <algorithm>

#include "base/notice.h"
#include "base/units.h"
#include "events/local_time.h"
#include "events/opener.h"

namespace prof {
namespace {

template <typename Test>
bool any_scope(const EventSet& set, Test test) {
  return std::any_of(set.events().begin(), set.events().end(), [&](const OpenEvent& event) {
    return std::any_of(event.counters.begin(), event.counters.end(),
                       [&](const Counter& counter) { return test(counter.scope); });
  });
}

}  // namespace

CpuFollower::CpuFollower(Roots roots) : roots_(std::move(roots)), looked_ns_(monotonic_ns()) {
  for (const int cpu : online_cpus(roots_).value_or(CpuList()))
    cpus_[cpu] = {online_stint(roots_, cpu), looked_ns_, true};
}

std::vector<Notice> CpuFollower::follow(EventSet& events) {
  const u64 now_ns = monotonic_ns();
  const Result<CpuList> online = online_cpus(roots_);
  if (!online) return {};
  for (const int cpu : *online) cpus_.try_emplace(cpu, Followed{.settled_ns = looked_ns_});
  looked_ns_ = now_ns;

  std::vector<Notice> notices;
  for (auto& [cpu, followed] : cpus_) {
    const u64 stint = std::binary_search(online->begin(), online->end(), cpu) ? online_stint(roots_, cpu) : 0;
    if (stint != followed.stint) {
      if (std::optional<Notice> notice = follow_cpu(events, cpu, stint, followed)) notices.push_back(*notice);
    }
    if (stint == followed.stint) followed.settled_ns = now_ns;
  }
  return notices;
}

std::optional<Notice> CpuFollower::follow_cpu(EventSet& events, int cpu, u64 stint, Followed& followed) const {
  if (!any_scope(events, [&](const Scope& scope) { return !thread_of(scope) && cpu_of(scope) == cpu; })) {
    followed.stint = stint;
    if (std::exchange(followed.known, true) ||
        !any_scope(events, [](const Scope& scope) { return cpu_of(scope).has_value(); }) ||
        any_scope(events, [&](const Scope& scope) { return cpu_of(scope) == cpu; })) {
      return std::nullopt;
    }
    return make_notice(NoticeKind::CpuAdded, {cpu, local_time_now()});
  }

  events.retire_cpu(cpu);
  if (stint == 0) {
    followed.stint = 0;
    return make_notice(NoticeKind::CpuOffline, {cpu, local_time_now()});
  }
  if (const Status reopened = reopen_cpu(events, cpu); !reopened) {
    // A CPU is listed as online a moment before it takes events, and may be on its way out again.
    const bool may_be_changing =
        reopened.error().errno_value == ENODEV && monotonic_ns() - followed.settled_ns < 3 * kNsPerSecond;
    if (may_be_changing || std::exchange(followed.told_of_failure, true)) return std::nullopt;
    return make_notice(NoticeKind::CpuNotReopened, {cpu, local_time_now(), reopened.error().message});
  }
  const u64 gap_ms = (monotonic_ns() - followed.settled_ns) / kNsPerMs + 1;
  followed = {.stint = stint, .known = true};
  return make_notice(NoticeKind::CpuReopened, {cpu, local_time_now(), gap_ms});
}

}  // namespace prof
