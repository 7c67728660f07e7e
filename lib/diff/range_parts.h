// A range of clock time as repeated runs: its parts show how costs vary when nothing has changed.
#pragma once

#include "diff/diff_run.h"

namespace prof {

// What a range is loaded in. Its parts are made of these, so that each has about as much data despite any gaps.
inline constexpr u16 kRangeSlices = 30;

// Where one range is compared with another and each has enough slices with data, sets their `part_shares`, and makes
// each entry's slice the number of its part. Otherwise it leaves ranges with at most kDiffSlices slices.
void divide_ranges(std::span<DiffRun> runs);

}  // namespace prof
