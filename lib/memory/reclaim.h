// Who was reclaiming or compacting memory, from the kernel functions in the samples' stacks. This is time on a CPU:
// a task that sleeps in reclaim, waiting for a disk or throttled, is not sampled.
#pragma once

#include <array>

#include "profile/profile.h"

namespace prof {

// The first three hold up the task that wanted memory. The others are the kernel's own threads.
enum class ReclaimKind : u8 { Direct, CgroupLimit, Compaction, Kswapd, Kcompactd };
inline constexpr size_t kStallKinds = 3;
inline constexpr size_t kReclaimKinds = 5;

struct ReclaimTime {
  u64 samples = 0;
  u64 cpu_ns = 0;
  u64 cycles = 0;  // in its place, without a clock event: neither their rate nor that of their samples is steady

  ReclaimTime& operator+=(const ReclaimTime& other) {
    samples += other.samples;
    cpu_ns += other.cpu_ns;
    cycles += other.cycles;
    return *this;
  }
};

struct Reclaim {
  struct Stalled {
    u32 pid = 0;
    std::string comm;
    std::string cgroup;  // empty when the recording does not say
    std::array<ReclaimTime, kStallKinds> by_kind{};
    ReclaimTime total;
  };

  std::string unknown_because;  // if the samples cannot show reclaim; all else is then empty
  std::array<ReclaimTime, kReclaimKinds> by_kind{};
  std::vector<Stalled> processes;  // longest first
  std::vector<Stalled> cgroups;    // likewise, without pid and comm
};

Reclaim find_reclaim(const Profile& profile);

}  // namespace prof
