#include "timing/histogram.h"

#include <algorithm>
#include <bit>

namespace prof {

u32 DurationHistogram::bucket_of(u64 ns) {
  const u64 shift = std::bit_width(ns / (2 * u64{kPerDoubling}));
  return static_cast<u32>(std::min<u64>(shift * kPerDoubling + (ns >> shift), kBuckets - 1));
}

u64 DurationHistogram::bucket_start_ns(u32 bucket) {
  const u32 shift = std::max(bucket / kPerDoubling, 1U) - 1;
  return u64{bucket - shift * kPerDoubling} << shift;
}

DurationHistogram::DurationHistogram(std::span<const u64, kBuckets> counts, u64 max_ns) {
  for (u32 bucket = 0; bucket < kBuckets; ++bucket) {
    if (counts[bucket] != 0) used_.emplace_back(bucket, counts[bucket]);
    count_ += counts[bucket];
  }
  // A thread that is preempted between comparing its duration and storing it may put back a shorter maximum.
  if (!used_.empty()) max_ns_ = std::max(max_ns, bucket_start_ns(used_.back().first));
}

u64 DurationHistogram::percentile_ns(u32 percent) const {
  const u64 rank = (count_ * percent + 99) / 100;
  if (rank == count_) return max_ns_;
  u64 seen = 0;
  for (const auto& [bucket, count] : used_) {
    seen += count;
    if (seen >= rank) return std::min((bucket_start_ns(bucket) + bucket_start_ns(bucket + 1)) / 2, max_ns_);
  }
  return max_ns_;
}

std::vector<DurationHistogram::Range> DurationHistogram::by_doubling() const {
  std::vector<Range> ranges;
  for (const auto& [bucket, count] : used_) {
    const u64 from_ns = std::bit_floor(bucket_start_ns(bucket));
    if (ranges.empty() || ranges.back().from_ns != from_ns) ranges.push_back({from_ns, std::max<u64>(2 * from_ns, 1)});
    ranges.back().count += count;
  }
  return ranges;
}

}  // namespace prof
