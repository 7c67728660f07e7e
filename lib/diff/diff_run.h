// The recordings that are compared, and the one event in them that is.
#pragma once

#include "diff/missed_samples.h"
#include "profile/coverage.h"
#include "quality/quality.h"

namespace prof {

struct DiffRun {
  std::string file;  // what messages call it
  bool is_new = false;
  Profile profile;
  Quality quality;
  std::vector<Weight> unfiltered;  // by event
  std::string processor;
  u32 cpus = 0;
  double seconds = 0;    // that have data, or from the first chosen sample to the last; 0 when unknown
  std::string open_end;  // as why_open_ended() gives it
  MissedSamples missed;
  size_t idle_threads = 0;  // that were left out
  std::string path = file;
  std::optional<Coverage> coverage;    // of a folder, or of a range of clock time
  std::vector<double> part_shares{1};  // of its seconds; see range_parts.h
  u32 event = 0;

  const Profile::Event& compared() const { return profile.events[event]; }
};

// Sets each run's event to the one called `wanted` or, without a name, to the first that all have. Gives what the
// user should know of that choice.
Result<std::vector<Notice>> choose_diff_event(std::span<DiffRun> runs, const std::string& wanted);

// Leaves out of a run whose event has been chosen what is no cost, and the counts of missed samples that do not apply.
void settle_costs(DiffRun& run);

}  // namespace prof
