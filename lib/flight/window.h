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
  u64 samples = 0;
  std::optional<TimeRange> sample_times;
};

// The last of `events` is the side band's.
WindowContext describe_window(Bytes records, const EventTable& events, const ProcessModel& model);

}  // namespace prof
