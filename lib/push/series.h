// An interval's recording as the profiles that a store takes: one for each event and set of labels.
#pragma once

#include "perfdata/history_folder.h"
#include "push/push_options.h"

namespace prof {

struct SeriesProfile {
  SeriesLabels labels;  // with __name__ and service_name
  u64 start_unix_ns = 0;
  u64 duration_ns = 0;
  std::string pprof;
};

struct IntervalSeries {
  // The same file always gives them in the same order. A large series has several.
  std::vector<SeriesProfile> profiles;
  std::string damage;  // why some or all of the file could not be read
};

// It fails only for what may pass, such as a want of descriptors.
Result<IntervalSeries> read_interval_series(const IntervalFile& file);

}  // namespace prof
