// A value that changes over time.
#pragma once

#include <algorithm>
#include <vector>

#include "base/types.h"

namespace prof {

// The moments during which an answer holds.
struct Validity {
  u64 from = 0;
  u64 until = ~u64{0};  // excluded
  bool contains(u64 when) const { return when >= from && when < until; }
};

template <typename T>
class Timeline {
 public:
  // A change dated before the latest one takes effect with that one.
  void set(u64 when, T value) {
    if (!changes_.empty() && when <= changes_.back().when) {
      changes_.back().value = std::move(value);
    } else {
      changes_.push_back({when, std::move(value)});
    }
  }

  // Drops the changes that had been superseded by `when`.
  void keep_only_since(u64 when) {
    if (const auto next = first_after(when); next != changes_.begin()) changes_.erase(changes_.begin(), next - 1);
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Change& change : changes_) visit(change.value);
  }

  bool changed_after(u64 when) const { return !changes_.empty() && changes_.back().when > when; }
  const T* latest() const { return changes_.empty() ? nullptr : &changes_.back().value; }

  // Null before the first change. Narrows `validity` to the moments that give the same answer.
  const T* at(u64 when, Validity& validity) const {
    const auto next = first_after(when);
    if (next != changes_.end()) validity.until = std::min(validity.until, next->when);
    if (next == changes_.begin()) return nullptr;
    validity.from = std::max(validity.from, next[-1].when);
    return &next[-1].value;
  }

 private:
  struct Change {
    u64 when;
    T value;
  };

  auto first_after(u64 when) const {
    return std::partition_point(changes_.begin(), changes_.end(), [&](const Change& c) { return c.when <= when; });
  }

  std::vector<Change> changes_;
};

}  // namespace prof
