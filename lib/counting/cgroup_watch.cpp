#include "counting/cgroup_watch.h"

#include <set>

#include "base/units.h"

namespace prof {

CgroupWatch::CgroupWatch(std::span<const EventSpec> specs, const Roots& roots) {
  std::optional<std::vector<Mount>> mounts;
  std::set<std::string_view> seen;
  for (size_t index = 0; index < specs.size(); ++index) {
    const EventSpec& spec = specs[index];
    if (!spec.cgroup || !seen.insert(spec.cgroup->name).second) continue;
    if (!mounts) mounts = read_mounts(roots).value_or(std::vector<Mount>());
    watched_.push_back({index, CgroupUsageReader(*spec.cgroup, *mounts)});
  }
}

void CgroupWatch::begin_period() {
  for (Watched& watched : watched_) watched.last = watched.reader.read();
}

std::vector<CgroupPeriod> CgroupWatch::end_period(const EventSet& events) {
  std::vector<CgroupPeriod> periods;
  for (Watched& watched : watched_) {
    const Cgroup& cgroup = *events.events()[watched.event].spec.cgroup;
    if (!still_exists(cgroup)) {
      periods.push_back({.name = cgroup.name, .removed = true});
      watched.last.time_ns = monotonic_ns();
      continue;
    }
    CgroupUsage now = watched.reader.read();
    periods.push_back({cgroup.name, usage_between(watched.last, now)});
    watched.last = std::move(now);
  }
  return periods;
}

}  // namespace prof
