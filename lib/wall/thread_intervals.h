// Some stretches of each thread's life, to which wall time is cut down.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/types.h"

namespace prof {

class ThreadIntervals {
 public:
  struct Interval {
    u64 from_ns = 0;
    u64 to_ns = 0;  // excluded
  };

  // Each thread's must come in the order of their starts. Those that overlap are joined.
  void add(u32 tid, Interval interval) {
    std::vector<Interval>& own = by_thread_[tid];
    if (own.empty() || own.back().to_ns < interval.from_ns) return own.push_back(interval);
    own.back().to_ns = std::max(own.back().to_ns, interval.to_ns);
  }

  // Calls `visit` with each part of `whole` that is within the thread's intervals.
  void clip(u32 tid, Interval whole, auto visit) const {
    const auto own = by_thread_.find(tid);
    if (own == by_thread_.end()) return;
    auto at = std::ranges::upper_bound(own->second, whole.from_ns, {}, &Interval::to_ns);
    for (; at != own->second.end() && at->from_ns < whole.to_ns; ++at)
      visit(Interval{std::max(at->from_ns, whole.from_ns), std::min(at->to_ns, whole.to_ns)});
  }

  bool contains(u32 tid, u64 time_ns) const {
    bool found = false;
    clip(tid, {time_ns, time_ns + 1}, [&](Interval /*part*/) { found = true; });
    return found;
  }

 private:
  absl::flat_hash_map<u32, std::vector<Interval>> by_thread_;
};

}  // namespace prof
