// What one pass over a recording finds, without looking inside its samples.
#pragma once

#include <map>

#include "base/result.h"
#include "perfdata/metadata.h"

namespace prof {

struct Losses {
  u64 samples = 0;
  u64 side_band = 0;   // mapping and task records, where the recorder kept them apart from samples
  u64 throttles = 0;   // times that the kernel paused an event for interrupting too often
  u64 trace_gaps = 0;  // times that the kernel stopped a hardware trace because its buffer was full
  // Only timers were sampled, and no ring reported a loss. Some kernels count the ticks that a late timer skips.
  bool maybe_by_timer = false;
  bool maybe_of_others = false;  // some of `samples` may have been those of tasks outside the target
  // These say which remedies are open.
  bool rings_shrunk = false;
  bool copies_stacks = false;
  bool times_calls = false;
};

// Narrows the kernel's count of lost samples to the target's, and notes how the recording was made.
void keep_own_losses(Losses& lost, const Metadata& metadata);

bool samples_only_timers(const EventTable& events);

// What would lose fewer samples, of the things that were not done already.
std::string remedy_for_lost_samples(const Losses& lost);
// One notice for each kind of loss that there was.
std::vector<Notice> explain_losses(const Losses& lost, u64 kept_samples);

struct Survey {
  std::map<u32, u64> record_counts;  // by type, after decompression, without prof's own framing
  u64 samples = 0;
  u64 aux_bytes = 0;
  u64 file_bytes = 0;
  u64 modified_ns = 0;  // by the wall clock
  Losses lost;
  // Each way in which the file is cut short, unfinished or damaged. With any, a command exits 3.
  std::vector<Notice> damage;
  std::vector<u64> holes;  // the positions, as in Batch, at which blocks are missing; ascending
};

}  // namespace prof
