// The one way in: files and a Selection give a Profile, with all that its reader must be told.
#pragma once

#include <future>

#include "load/recording_files.h"
#include "memory/reclaim.h"
#include "perfdata/episode.h"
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
};

// Several recordings are merged.
Result<SelectedProfile> load_selection(const RecordingFiles& files, const Selection& selection);

// A filter has matched if it did in any recording, so `common` keeps only the notices that every one gave.
// They are a SelectedProfile's, all of which have kinds.
void keep_common_notices(std::optional<std::vector<Notice>>& common, const std::vector<Notice>& notices);

}  // namespace prof
