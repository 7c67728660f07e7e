// What a cgroup's own files say of its CPU throttling, and of the time that its tasks were stalled.
#pragma once

#include <array>

#include "host/cgroups.h"

namespace prof {

struct Throttling {
  u64 periods = 0;  // of the CPU limit, in which the cgroup wanted to run
  u64 throttled_periods = 0;
  u64 throttled_ns = 0;  // summed over CPUs
  std::string ancestor;  // the path of the cgroup that the figures are of, when the limit is not this one's own
};

struct Pressure {
  u64 some_ns = 0;             // at least one task was stalled
  std::optional<u64> full_ns;  // every task that was not idle; old kernels lack it for the CPU
};

inline constexpr std::array<std::string_view, 3> kPressureResources = {"cpu", "memory", "io"};

// Totals at a moment, or what was added to them in a period. What the kernel does not keep is absent.
struct CgroupUsage {
  u64 time_ns = 0;
  std::optional<Throttling> throttling;
  std::array<std::optional<Pressure>, kPressureResources.size()> pressure;
  // Of the cgroups whose files the totals came from; 0 for one that was not there.
  u64 throttling_id = 0;
  u64 pressure_id = 0;

  double percent_of_time(u64 ns) const;
};

// Both keep only what the two sides have in common. A cgroup that was made in between has gained all of its totals.
CgroupUsage usage_between(CgroupUsage earlier, const CgroupUsage& later);
CgroupUsage& operator+=(CgroupUsage& sum, const CgroupUsage& part);

// The CPU time that a cgroup of cgroup2 has used since it was made.
std::optional<u64> read_cgroup_cpu_ns(const std::string& directory);

class CgroupUsageReader {
 public:
  // Looks for the cgroup's path in cgroup2, and in v1's cpu hierarchy if there is one. A cgroup without a CPU limit
  // is throttled by that of its nearest ancestor with one, whose figures are then read instead.
  CgroupUsageReader(const Cgroup& cgroup, std::span<const Mount> mounts);

  CgroupUsage read() const;

 private:
  std::optional<std::string> cpu_directory_;
  std::string ancestor_;
  std::optional<std::string> unified_directory_;
};

}  // namespace prof
