// The VM reuses the addresses of code and of methods, and prof reads them some time after a sample. So whatever is read
// is remembered with the times between which it is known to have been there. All times are monotonic.
#pragma once

#include "base/types.h"

namespace prof::hotspot {

// What no sample has needed for this long is forgotten, and read again if one does.
inline constexpr u64 kUnusedNs = 30 * kNsPerSecond;

struct Tenancy {
  u64 from_ns = 0;   // 0 unless something else may have been there shortly before
  u64 until_ns = 0;  // when it was last found there

  bool covers(u64 time_ns) const { return from_ns <= time_ns && time_ns <= until_ns; }
  // Whether a sample may well be this tenant's, though it has gone since.
  bool may_cover(u64 time_ns) const { return from_ns <= time_ns && time_ns <= until_ns + 500 * kNsPerMs; }
};

// While a VM replaces what was running a moment ago, a newcomer may also have replaced something that prof never saw.
class Turnover {
 public:
  void note_replaced(const Tenancy& old, u64 time_ns, u64 now_ns) {
    if (time_ns <= old.until_ns + 100 * kNsPerMs) rapid_until_ns_ = now_ns + kNsPerSecond;
  }
  bool is_rapid(u64 now_ns) const { return now_ns < rapid_until_ns_; }

 private:
  u64 rapid_until_ns_ = 0;
};

}  // namespace prof::hotspot
