// Adds up the intervals of one folder, on every core, in memory that follows the distinct stacks.
#pragma once

#include "load/coverage_tally.h"
#include "load/selection.h"

namespace prof {

struct HistorySum {
  Profile profile;       // not yet filtered; the damage of whole files is left to the tally
  u64 kept_samples = 0;  // in the files that were read, whether or not within the range
  std::vector<Notice> failed_downloads;
};

// Slices are of `range`, which must then have both ends. The result does not depend on the number of CPUs.
Result<HistorySum> sum_history(const FolderIndex& folder, ClockRange range, const Selection& selection,
                               CoverageTally& tally, ReadProgress& progress);

}  // namespace prof
