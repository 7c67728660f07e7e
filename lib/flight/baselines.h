// The last few readings of something, taken no more often than their cost allows.
#pragma once

#include <algorithm>
#include <deque>

#include "base/units.h"

namespace prof {

// At most 0.05% of a core goes on one series, however many processes or cgroups there are to read.
constexpr u64 baseline_interval_ns(u64 span_ns, u64 cost_ns) {
  return std::max({span_ns / 2, 500 * kNsPerMs, cost_ns * 2000});
}

template <typename Reading>
class Baselines {
 public:
  struct Taken {
    u64 time_ns = 0;
    Reading reading;
  };

  explicit Baselines(u64 span_ns) : span_ns_(span_ns) {}

  u64 due_ns() const { return due_ns_; }

  void clear() { *this = Baselines(span_ns_); }

  template <typename Read>
  void update_if_due(u64 now_ns, Read read) {
    if (now_ns < due_ns_) return;
    // Three, half a span apart, always include one that is a span old.
    while (taken_.size() > 2 || (taken_.size() > 1 && now_ns - taken_[1].time_ns >= span_ns_)) taken_.pop_front();
    const u64 cpu_before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    taken_.push_back({now_ns, read()});
    due_ns_ = now_ns + baseline_interval_ns(span_ns_, clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns);
  }

  // The newest that is at least a span old, else the oldest. There must have been an update.
  const Taken& baseline(u64 now_ns) const {
    const auto found = std::find_if(taken_.rbegin(), taken_.rend(),
                                    [&](const Taken& taken) { return now_ns - taken.time_ns >= span_ns_; });
    return found == taken_.rend() ? taken_.front() : *found;
  }
  const std::deque<Taken>& oldest_first() const { return taken_; }

 private:
  u64 span_ns_;
  u64 due_ns_ = 0;
  std::deque<Taken> taken_;
};

}  // namespace prof
