// The kernel has no record of a cgroup's removal, so the hierarchy is read again whenever the number of known cgroups
// has doubled.
#pragma once

#include <map>
#include <set>

#include "host/cgroups.h"

namespace prof {

class RemovedCgroups {
 public:
  // Gives the keys of `known` that were seen to be gone before `before_ns`, which the caller must then erase. One that
  // has just been removed may still have samples on their way.
  template <typename ById>
  std::vector<u64> take(const ById& known, u64 before_ns, u64 now_ns, const Roots& roots) {
    if (known.size() - seen_ns_.size() > std::max(2 * count_at_last_look_, kFewestToLook)) {
      std::set<u64> existing;
      for (const Cgroup& cgroup : list_every_cgroup(roots)) existing.insert(cgroup.id);
      count_at_last_look_ = existing.size();
      for (const auto& [id, value] : known) {
        if (!existing.empty() && !existing.contains(id)) seen_ns_.emplace(id, now_ns);
      }
    }
    std::vector<u64> due;
    for (const auto& [id, time_ns] : seen_ns_) {
      if (time_ns < before_ns) due.push_back(id);
    }
    for (const u64 id : due) seen_ns_.erase(id);
    return due;
  }

 private:
  static constexpr size_t kFewestToLook = 1024;

  std::map<u64, u64> seen_ns_;  // by id
  size_t count_at_last_look_ = 0;
};

}  // namespace prof
