// Puts items in time order when they arrive in rounds, each of which is only roughly later than the one before.
//
// Invariant: an item is released only once the caller has said that no earlier one will follow. Items of equal time
// keep the order in which they came. One that breaks the caller's word comes out with the next round, and is not lost.
#pragma once

#include <algorithm>
#include <vector>

#include "base/types.h"

namespace prof {

template <typename Item>
class RoundSorter {
 public:
  void add(u64 time_ns, Item item) {
    earliest_ns_ = std::min(earliest_ns_, time_ns);
    held_.push_back({time_ns, std::move(item)});
  }

  // No item to come is earlier than `horizon_ns`. Appends those up to it to `out`.
  void finish_round(u64 horizon_ns, std::vector<Item>& out) {
    if (earliest_ns_ > horizon_ns) return;
    const auto earlier = [](const Held& a, const Held& b) { return a.time_ns < b.time_ns; };
    const auto fresh = held_.begin() + static_cast<ptrdiff_t>(sorted_);
    if (!std::is_sorted(fresh, held_.end(), earlier)) std::stable_sort(fresh, held_.end(), earlier);
    std::inplace_merge(held_.begin(), fresh, held_.end(), earlier);
    auto next = held_.begin();
    for (; next != held_.end() && next->time_ns <= horizon_ns; ++next) out.push_back(std::move(next->item));
    held_.erase(held_.begin(), next);
    sorted_ = held_.size();
    earliest_ns_ = held_.empty() ? kEndOfTime : held_.front().time_ns;
  }

  void finish(std::vector<Item>& out) { finish_round(kEndOfTime, out); }

 private:
  static constexpr u64 kEndOfTime = ~u64{0};

  struct Held {
    u64 time_ns = 0;
    Item item;
  };

  std::vector<Held> held_;
  size_t sorted_ = 0;  // how many at the front are in order
  u64 earliest_ns_ = kEndOfTime;
};

}  // namespace prof
