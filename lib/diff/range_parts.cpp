#include "diff/range_parts.h"

#include <algorithm>
#include <numeric>

#include "diff/noise.h"

namespace prof {
namespace {

// Shorter parts are more alike than times that are further apart, so more of them would understate the noise.
constexpr size_t kMostRangeParts = 6;
constexpr size_t kLeastRangeParts = 3;
static_assert(kMostRangeParts <= kDiffSlices);

// The nanoseconds with data in each slice. The first and the last reach to the ends of the range.
std::vector<double> data_in_slices(const Profile& profile, const Coverage& coverage) {
  const auto start_of = [&](size_t slice) {
    if (slice == 0) return coverage.range.since_ns;
    if (slice == profile.slices) return coverage.range.until_ns;
    return profile.times.first_ns + (profile.times.last_ns - profile.times.first_ns) / profile.slices * slice;
  };
  std::vector<double> lengths;
  for (size_t slice = 0; slice < profile.slices; ++slice) {
    const auto overlap = [&](const auto& span) {
      const u64 since_ns = std::max(span.since_ns, start_of(slice));
      return static_cast<double>(std::max(since_ns, std::min(span.until_ns, start_of(slice + 1))) - since_ns);
    };
    double length = overlap(coverage.range);
    for (const Coverage::Gap& gap : coverage.gaps) length -= overlap(gap.span);
    lengths.push_back(std::max(length, 0.0));
  }
  return lengths;
}

struct RangeParts {
  std::vector<u16> of_slice;
  std::vector<double> shares;
};

RangeParts parts_of_range(const DiffRun& run) {
  if (!run.coverage) return {};
  const std::vector<double> lengths = data_in_slices(run.profile, *run.coverage);
  const double whole = std::accumulate(lengths.begin(), lengths.end(), 0.0);
  if (whole == 0) return {};
  // A slice goes to the part that holds its middle. A sliver is no run of its own.
  constexpr double kShare = 1.0 / kMostRangeParts;
  RangeParts parts{.shares = {0}};
  double before = 0;
  for (const double length : lengths) {
    const double share = length / whole;
    const bool full = before + share / 2 > kShare * static_cast<double>(parts.shares.size());
    if (full && parts.shares.back() >= kShare / 2 && 1 - before >= kShare / 2) parts.shares.push_back(0);
    parts.shares.back() += share;
    parts.of_slice.push_back(static_cast<u16>(parts.shares.size() - 1));
    before += share;
  }
  return parts;
}

}  // namespace

void divide_ranges(std::span<DiffRun> runs) {
  std::vector<RangeParts> parts;
  for (const DiffRun& run : runs) parts.push_back(parts_of_range(run));
  const auto has_enough = [](const RangeParts& one) { return one.shares.size() >= kLeastRangeParts; };
  const bool divided = runs.size() == 2 && std::ranges::all_of(parts, has_enough);
  for (size_t run = 0; run < runs.size(); ++run) {
    Profile& profile = runs[run].profile;
    if (divided) runs[run].part_shares = parts[run].shares;
    if (!divided && profile.slices <= kDiffSlices) continue;
    for (Profile::Entry& entry : profile.entries) {
      entry.slice =
          divided ? parts[run].of_slice[entry.slice] : static_cast<u16>(entry.slice * kDiffSlices / profile.slices);
    }
  }
}

}  // namespace prof
