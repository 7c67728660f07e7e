// The last stage of each lane when nothing is stored: it sums samples into slices of time, by their own timestamps.
#pragma once

#include <atomic>

#include "pipeline/tracker.h"
#include "profile/profile.h"
#include "samples/load_options.h"
#include "session/sampling_plan.h"

namespace prof {

// What one lane had in one slice of time. It refers to nothing outside itself.
struct LaneSlice {
  u64 index = 0;
  Profile counts;  // its events are blank, and its locations have no frames
};

// Where slices begin, on the monotonic clock. The first may be shorter than the rest.
struct SliceGrid {
  u64 origin_ns = 0;
  u64 first_ns = 0;
  u64 length_ns = 0;

  u64 index_at(u64 time_ns) const {
    return time_ns < origin_ns + first_ns ? 0 : 1 + (time_ns - origin_ns - first_ns) / length_ns;
  }
  u64 start_of(u64 index) const { return index == 0 ? origin_ns : origin_ns + first_ns + (index - 1) * length_ns; }
};

class SliceCounter {
 public:
  // A slice that has not been taken is dropped once it is `most_waiting` behind the newest. The references must
  // outlive the stages.
  SliceCounter(const Metadata& metadata, const Tracker& tracker, u64 most_waiting, LoadOptions options);
  ~SliceCounter();

  // Call it for every lane before the rest is used. The counter must outlive the stage.
  std::unique_ptr<RecordConsumer> make_stage(RingFamily family);

  // Forgets what has been counted, and from now on counts what happens from `since_ns`.
  void restart(const SliceGrid& grid, u64 since_ns);
  // Those before `end`.
  std::vector<LaneSlice> take(u64 end);
  const LoadOptions& options() const { return options_; }
  // The slices before this one may have been dropped.
  u64 first_whole() const { return first_whole_; }

 private:
  struct LaneState;
  class Stage;

  const Metadata& metadata_;
  const EventTable events_{metadata_.events};
  const Tracker& tracker_;
  const u64 most_waiting_;
  const LoadOptions options_;
  std::atomic<u64> first_whole_ = 0;
  std::vector<std::unique_ptr<LaneState>> lanes_;
};

}  // namespace prof
