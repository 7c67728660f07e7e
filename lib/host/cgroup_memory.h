// What the memory controller, of cgroup v1 or v2, and cgroup2's pressure file say of a cgroup.
#pragma once

#include "host/memory.h"
#include "host/mounts.h"

namespace prof {

// Sizes are in bytes and include descendants. What the kernel does not keep, or a limit that is not set, is absent.
struct CgroupMemory {
  std::string path;
  std::optional<u64> usage;
  std::optional<u64> usage_before;  // at a baseline; 0 if it was made since
  std::optional<u64> limit;
  std::optional<u64> high;
  std::optional<u64> anon;
  std::optional<u64> file;
  std::optional<u64> swap;
  MemoryFigures events;         // as memory.events names them; v1's failcnt is "max"
  MemoryFigures recent_events;  // since the baseline, without those that did not happen
  std::vector<PressureLine> pressure;

  i64 growth() const { return usage && usage_before ? static_cast<i64>(*usage - *usage_before) : 0; }
  u64 recent_stall_ns() const { return pressure.empty() ? 0 : pressure.front().recent_ns.value_or(0); }
  u64 recent_limit_hits() const {
    return find_figure(recent_events, "max").value_or(0) + find_figure(recent_events, "high").value_or(0);
  }
  bool operator==(const CgroupMemory&) const = default;
};

// On a hybrid host, a path's figures come from v1's memory hierarchy and its pressure from the same path in cgroup2.
class CgroupMemoryReader {
 public:
  explicit CgroupMemoryReader(std::span<const Mount> mounts);

  // Sorted. The root is left out where it only stands for the machine.
  std::vector<std::string> paths() const;
  // Differs once the cgroup has been removed and made again.
  u64 identity(const std::string& path) const;
  // Usage, events and pressure, which are cheap to read. Empty if the cgroup has none of them.
  std::optional<CgroupMemory> read_counters(const std::string& path) const;
  void add_limits(CgroupMemory& cgroup) const;
  // Makes the kernel gather the statistics of every CPU and descendant.
  void add_breakdown(CgroupMemory& cgroup) const;

 private:
  std::optional<std::string> controller_directory(const std::string& path) const;

  std::optional<Mount> v1_;
  std::optional<Mount> unified_;
};

}  // namespace prof
