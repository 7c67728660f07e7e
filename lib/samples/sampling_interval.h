// The time that one sample stands for.
#pragma once

#include <algorithm>

#include "base/units.h"
#include "records/abi.h"

namespace prof {

// The time on a CPU between two samples, or 0 for an event that is sampled by its count. Whatever a file says, a few
// intervals can be added to a time without overflow.
inline u64 sampling_interval_ns(const Attr& attr) {
  if (attr.sample_period == 0) return 0;
  if (attr.freq) return kNsPerSecond / attr.sample_freq;
  return is_clock(attr) ? std::min<u64>(attr.sample_period, ~u64{0} >> 8) : 0;
}

}  // namespace prof
