// A folder of `prof agent`, for reading: which of its files a range of clock time needs, and what each covers.
#pragma once

#include "perfdata/history_folder.h"
#include "perfdata/recording.h"
#include "profile/clock_time.h"

namespace prof {

inline ClockRange common_part(ClockRange a, ClockRange b) {
  return {std::max(a.since_ns, b.since_ns), std::min(a.until_ns, b.until_ns)};
}
inline bool is_empty(ClockRange range) { return range.since_ns >= range.until_ns; }
inline void widen(std::optional<ClockRange>& range, ClockRange more) {
  range = range ? ClockRange{std::min(range->since_ns, more.since_ns), std::max(range->until_ns, more.until_ns)} : more;
}

// What a recording covers: its interval, or else from its first sample to its last. It fails without a wall clock.
Result<ClockRange> clock_span_of(const Recording& recording);
// The same moments on the clock of the samples.
Result<TimeRange> on_sample_clock(const Recording& recording, ClockRange range);
// What to add to a sample's time, modulo 2^64, for that of the wall clock. The recording has a clock reference.
u64 wall_clock_lead(const Recording& recording);

struct IndexedInterval {
  IntervalFile file;
  ClockRange by_name;  // what it can cover, as far as its name and its neighbours' tell
};

struct FolderIndex {
  std::string path;
  std::vector<IndexedInterval> intervals;  // by their start; never empty
  ClockRange held;                         // from the first to the end of the last
  bool growing = false;                    // an agent is writing it

  // Empty unless `path` is a folder with intervals. Only the last of them is opened.
  static Result<std::optional<FolderIndex>> open(const std::string& path);
  // Those that may have a part of the range.
  std::vector<const IndexedInterval*> choose(ClockRange range) const;
};

struct OpenedInterval {
  std::optional<Recording> recording;  // none if it is gone, outside the range, not yet begun, or unreadable
  ClockRange span;
  bool growing = false;
  std::vector<Notice> damage;  // to stand for that of the recording's survey
};

OpenedInterval open_interval(const IndexedInterval& interval, ClockRange range,
                             std::shared_ptr<ReadProgress> progress = std::make_shared<ReadProgress>());

// Refuses an interval that several of the folders and recordings hold, as copies do.
Status check_distinct_intervals(std::span<const FolderIndex> folders, std::span<const std::string> recordings);

}  // namespace prof
