// The samples that a recording would have if none had been lost and the kernel had never paused sampling.
#pragma once

#include "perfdata/recording.h"

namespace prof {

inline constexpr double kTolerableLossPercent = 0.5;

// Each count is for all of the recording's events.
struct MissedSamples {
  u64 kept = 0;
  double lost = 0;
  double paused = 0;        // at most: a task may have slept through some of a pause
  bool unmeasured = false;  // more is missing, and nothing says how much

  double count() const { return lost + paused; }
  double kept_share() const {
    return kept == 0 ? 1 : static_cast<double>(kept) / (static_cast<double>(kept) + count());
  }
};

// Takes a pass of its own over a recording that was throttled.
Result<MissedSamples> find_missed_samples(const Recording& recording);

}  // namespace prof
