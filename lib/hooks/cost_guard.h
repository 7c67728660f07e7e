// Decides when probes have come to cost their target too much.
#pragma once

#include <functional>

#include "events/target.h"
#include "host/cgroups.h"

namespace prof {

inline constexpr double kDefaultMaxOverheadPercent = 10;

// Probes may take the limit's share of the target's time, which is its CPU time but no less than the time for which it
// was allowed to run. They may also run ahead of that by the share of ten seconds, so that a short burst is measured
// whole. The same holds on each CPU, where one hot thread of a large target shows.
class CostGuard {
 public:
  static constexpr u64 kIntervalNs = 100 * kNsPerMs;  // between checks
  struct TargetTimes {
    u64 cpu_ns = 0;
    u64 throttled_ns = 0;  // by a cgroup's CPU limit
  };
  using CpuClock = std::function<TargetTimes()>;

  // A limit of 100 is none.
  CostGuard(double limit_percent, u64 now_ns, CpuClock target_cpu_ns);

  // `cost_ns` is all that the probes have taken so far, by CPU. Once that is too much, this gives the percentage of
  // the target's time that they have taken since they went over the limit.
  std::optional<double> check(u64 now_ns, std::span<const u64> cost_ns);

 private:
  struct Account {
    u64 cost_ns = 0;       // at the last check
    u64 over_cost_ns = 0;  // these two since it went over the limit
    u64 over_time_ns = 0;
  };
  std::optional<double> charge(Account& account, u64 cost_ns, u64 time_ns) const;

  double limit_;
  CpuClock target_cpu_ns_;
  u64 checked_ns_;
  std::optional<TargetTimes> times_;  // at the last check, if they were needed then
  Account whole_;
  std::vector<Account> cpus_;
};

// Of the target's children, only those that have ended count.
CostGuard::CpuClock target_cpu_clock(const Target& target, std::span<const Cgroup> cgroups, const Roots& roots);

}  // namespace prof
