// The recordings that a command was given, and the loading of the samples that it chose in them.
#pragma once

#include <future>

#include "load/load_profile.h"
#include "memory/reclaim.h"
#include "perfdata/episode.h"
#include "profile/filter.h"
#include "profile/time_selection.h"
#include "quality/quality.h"

namespace prof {

struct ProfileInput {
  std::string path = "perf.data";
  bool path_given = false;
  bool merges = false;                  // set, before its flags are declared, by a command that takes several files
  std::vector<std::string> more_paths;  // those after the first
  LoadOptions load;
  TimeSelection time;
  Filter filter;
  std::optional<u32> max_stack;
  bool merge_hybrid = false;
};

// On a terminal, a long read shows its progress from here until the output starts.
Result<Recording> open_recording(const std::string& path);

// For a command that merges: takes the operands as more files, and checks that all exist and none is given twice.
Status complete_paths(ProfileInput& input, std::span<const std::string> operands);
// Refuses several -i files for `what`, such as "--header".
Status require_one_recording(const ProfileInput& input, std::string_view what);
// Refuses an output that is one of the -i files.
Status refuse_to_replace_input(const ProfileInput& input, const std::string& output);

// With the times worked out, and debuginfod if the environment asks for it.
Result<LoadOptions> resolve_load_options(const Recording& recording, const ProfileInput& input);
Result<Notice> explain_no_samples(const Recording& recording, const LoadOptions& options);

struct SelectedProfile {
  Profile profile;
  std::vector<Weight> unfiltered;  // each event's total before the Filter, but within the times and CPUs
  std::vector<Notice> notices;     // why there are no samples, or which filters matched none
  Quality quality;
  std::optional<Episode> episode;
  Reclaim reclaim;            // only with an episode, which merged recordings do not have
  std::future<void> freeing;  // what reading needed, which takes a while with thousands of processes
  size_t idle_threads = 0;    // that --hide-idle left out of one recording
};

// `recording` is that of `input.path`. Those of `input.more_paths` are opened in turn and merged with it.
Result<SelectedProfile> load_selection(const Recording& recording, const ProfileInput& input);

// A filter has matched if it did in any recording, so `common` keeps only the notices that every one gave.
void keep_common_notices(std::optional<std::vector<Notice>>& common, const std::vector<Notice>& notices);

// Tells of any damage, and gives the exit status of a command that has printed its results.
int finish_reading(std::span<const Notice> damage);

}  // namespace prof
