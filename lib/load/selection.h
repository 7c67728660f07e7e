// The one way in: files and a Selection give a Profile, with all that its reader must be told.
#pragma once

#include <future>

#include "load/recording_files.h"
#include "memory/reclaim.h"
#include "perfdata/episode.h"
#include "profile/coverage.h"
#include "profile/filter.h"
#include "profile/time_selection.h"
#include "profile/wakers.h"
#include "quality/quality.h"
#include "samples/load_options.h"

namespace prof {

// Which samples are wanted, and how they are named, whatever the recording.
struct Selection {
  LoadOptions load;
  TimeSelection time;
  Filter filter;
  std::optional<u32> max_stack;
  bool merge_hybrid = false;
  bool name_waits = false;  // by their purpose as well as their state
  WakerSide wakers = WakerSide::None;
  std::optional<u64> since_unix_ns;
  std::optional<u64> until_unix_ns;  // left out
  // Without it, a folder's threads of one name become one whose ids are kNoTask, unless the Filter names them.
  bool keep_tasks = false;

  bool by_clock() const { return since_unix_ns || until_unix_ns; }
  ClockRange clock_range() const { return {since_unix_ns.value_or(0), until_unix_ns.value_or(ClockRange::kNoEnd)}; }
};

// With the times worked out, and debuginfod if the environment asks for it.
Result<LoadOptions> resolve_load_options(const Recording& recording, const Selection& selection);
Result<Notice> explain_no_samples(const Recording& recording, const LoadOptions& options);
// From the first sample to the last, as far as that is within the chosen times.
Result<double> chosen_seconds(const Recording& recording, const Selection& selection);

struct SelectedProfile {
  Profile profile;
  std::vector<Weight> unfiltered;  // each event's total before the Filter, but within the times and CPUs
  std::vector<Notice> notices;     // why there are no samples, or which filters matched none
  Quality quality;
  std::optional<Episode> episode;
  Reclaim reclaim;            // only with an episode, which merged recordings do not have
  std::future<void> freeing;  // what reading needed, which takes a while with thousands of processes
  size_t idle_threads = 0;    // that --hide-idle left out of one recording
  std::vector<Notice> failed_downloads;
  // With a folder or a range of clock time. The Profile's `times` are then on the wall clock, and those of folders are
  // the range.
  std::optional<Coverage> coverage;
};

// Several recordings and folders are merged. A range of clock time that has no data is an error.
Result<SelectedProfile> load_selection(const RecordingFiles& files, const Selection& selection);

struct VisitedRecordings {
  std::optional<Coverage> coverage;
  std::vector<Notice> damage;  // that opening found
};
// Visits the recordings, and then each folder's intervals that have a part of the range, in the order of time.
Result<VisitedRecordings> visit_recordings(const RecordingFiles& files, const Selection& selection,
                                           const std::function<Status(const Recording& each)>& visit);
// The last interval that the first folder with any has in the range.
Result<Recording> open_last_interval(std::span<const FolderIndex> folders, ClockRange range,
                                     const std::shared_ptr<ReadProgress>& progress);

// A filter has matched if it did in any recording, so `common` keeps only the notices that every one gave.
// They are a SelectedProfile's, all of which have kinds.
void keep_common_notices(std::optional<std::vector<Notice>>& common, const std::vector<Notice>& notices);

}  // namespace prof
