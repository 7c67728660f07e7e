#include "counting/cgroup_watch.h"

#include <algorithm>
#include <set>

namespace prof {

CgroupWatch::CgroupWatch(std::span<const EventSpec> specs, const Roots& roots) {
  std::optional<std::vector<Mount>> mounts;
  std::set<std::string_view> seen;
  for (const EventSpec& spec : specs) {
    if (!spec.cgroup || !seen.insert(spec.cgroup->name).second) continue;
    if (!mounts) mounts = read_mounts(roots).value_or(std::vector<Mount>());
    watched_.push_back({*spec.cgroup, CgroupUsageReader(*spec.cgroup, *mounts)});
  }
}

void CgroupWatch::begin_period() {
  for (Watched& watched : watched_) watched.last = watched.reader.read();
}

std::vector<CgroupPeriod> CgroupWatch::end_period(std::vector<Notice>& notices) {
  std::vector<CgroupPeriod> periods;
  for (Watched& watched : watched_) {
    CgroupUsage now = watched.reader.read();
    if (!watched.removed && !still_exists(watched.cgroup)) {
      watched.removed = true;
      notices.push_back({fmt::format("cgroup '{}' was removed during the run; its counts are those up to its removal",
                                     watched.cgroup.name)});
    }
    periods.push_back({watched.cgroup.name, watched.removed ? CgroupUsage() : usage_between(watched.last, now)});
    watched.last = std::move(now);
  }
  return periods;
}

bool CgroupWatch::any_removed() const {
  return std::any_of(watched_.begin(), watched_.end(), [](const Watched& watched) { return watched.removed; });
}

}  // namespace prof
