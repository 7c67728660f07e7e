// What is shown of each live Profile: the samples that the filters keep, their quality, and the time that they cover.
#pragma once

#include "live/live_profiler.h"
#include "profile/filter.h"
#include "quality/quality.h"

namespace prof {

struct LiveChoice {
  Filter filter;
  bool hide_kernel = false;
  bool hide_user = false;
  bool merge_hybrid = false;
  std::optional<u32> max_stack;
};

struct LiveSnapshot {
  std::shared_ptr<const Profile> profile;
  std::vector<Weight> unfiltered;  // each event's total before the filters
  Quality quality;
  std::vector<Notice> notices;
  std::string status;  // one line on the time and the target
};

// `target` is as from describe_target().
LiveSnapshot make_snapshot(LiveProfile live, const LiveChoice& choice, std::string_view target);

// "process 1234", "cgroup web, CPUs 0-3"
std::string describe_target(const Measurement& measurement);

}  // namespace prof
