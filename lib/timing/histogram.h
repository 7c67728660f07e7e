// Durations counted in buckets that widen as they go, 64 to each doubling, so that the middle of a bucket is within
// 0.8% of everything in it.
#pragma once

#include "base/types.h"

namespace prof {

class DurationHistogram {
 public:
  static constexpr u32 kPerDoubling = 64;
  static constexpr u32 kBuckets = 43 * kPerDoubling;  // up to 78 hours; the last takes whatever is longer

  // TimerCode does the same in the kernel.
  static u32 bucket_of(u64 ns);
  static u64 bucket_start_ns(u32 bucket);

  DurationHistogram() = default;
  // `max_ns` is the longest duration that was counted.
  DurationHistogram(std::span<const u64, kBuckets> counts, u64 max_ns);

  u64 count() const { return count_; }
  u64 max_ns() const { return max_ns_; }
  // The least duration that this percentage of the calls did not exceed; 0 without calls.
  u64 percentile_ns(u32 percent) const;

  struct Range {
    u64 from_ns = 0;
    u64 below_ns = 0;
    u64 count = 0;
  };
  // From each power of two to the next, leaving out the empty ones.
  std::vector<Range> by_doubling() const;

 private:
  std::vector<std::pair<u32, u64>> used_;  // bucket and count, ascending
  u64 count_ = 0;
  u64 max_ns_ = 0;
};

}  // namespace prof
