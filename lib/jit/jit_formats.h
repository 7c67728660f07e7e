// Reads perf-PID.map and jitdump files. The profiled program wrote them and may still be writing, so they are
// streamed, only as far as they reached when reading began, and a torn end is left out.
#pragma once

#include "jit/jit_code.h"
#include "perfdata/metadata.h"

namespace prof {

inline constexpr u64 kLargestJitFile = u64{4} << 30;
inline constexpr size_t kLongestJitName = 4096;  // the rest is cut off

// Which functions to keep. A file that is too large, or needs more room, is refused as a whole: any later entry could
// have replaced an earlier one.
struct JitSelection {
  std::span<const u64> addresses;  // ascending
  size_t room = size_t{64} << 20;  // bytes of memory
};

struct JitListing {
  std::vector<JitFunction> functions;
  size_t memory = 0;
};

// Lines that end within `settled_size` bytes were there when the recording began.
Result<JitListing> read_perf_map(int fd, const JitSelection& wanted, u64 settled_size);

// A dump's times are believed only if, on the host's clock, they all fall within the life of its process.
struct JitClock {
  i64 ahead_ns = 0;  // of the host's, in a time namespace
  TimeRange life;
};

Result<JitListing> read_jitdump(int fd, const JitSelection& wanted, const JitClock& clock);

}  // namespace prof
