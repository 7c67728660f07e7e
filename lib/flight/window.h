// Makes a stretch of samples into a recording of its own, by saying what the process model knew of each.
#pragma once

#include "binaries/jit_watch.h"
#include "perfdata/metadata.h"
#include "process/process_model.h"

namespace prof {

struct WindowContext {
  // Only the names, mappings and cgroups that the samples need, each dated just before the first that needs it.
  Buffer side_band;
  UsedPlaces used;
  std::vector<std::string> cgroups;  // the paths that `side_band` tells of
  u64 samples = 0;
  std::optional<TimeRange> sample_times;
};

// For a recording that grows: it tells nothing that a reader knows from the stretches before.
class WindowDescriber {
 public:
  // The last of `events` is the side band's. They must outlive it.
  explicit WindowDescriber(const EventTable& events);
  ~WindowDescriber();

  WindowContext describe(Bytes records, const ProcessModel& model);

 private:
  struct Told;
  class Stretch;

  const EventTable& events_;
  std::unique_ptr<Told> told_;
};

WindowContext describe_window(Bytes records, const EventTable& events, const ProcessModel& model);

}  // namespace prof
