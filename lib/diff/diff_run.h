// The recordings that are compared, and the one event in them that is.
#pragma once

#include "analysis/quality.h"

namespace prof {

struct DiffRun {
  std::string file;
  bool is_new = false;
  Profile profile;
  Quality quality;
  std::vector<Weight> unfiltered;  // by event
  std::string processor;
  double seconds = 0;       // from the first chosen sample to the last; 0 when unknown
  bool open_ended = false;  // it did not last just as long as a command
  size_t idle_threads = 0;  // that were left out
  u32 event = 0;

  const Profile::Event& compared() const { return profile.events[event]; }
};

// Sets each run's event to the one called `wanted` or, without a name, to the first that all have. Gives what the
// user should know of that choice.
Result<std::vector<Notice>> choose_diff_event(std::span<DiffRun> runs, const std::string& wanted);

}  // namespace prof
