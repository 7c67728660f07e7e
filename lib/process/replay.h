// Builds the process model of a stored recording.
#pragma once

#include "perfdata/recording.h"
#include "process/process_model.h"

namespace prof {

// Before any record.
ProcessModel empty_model(const Metadata& metadata);
ProcessModel replay_side_band(const Recording& recording);

// The moment at which to look a sample up in that model.
inline u64 moment_of(const EventTable& events, u64 time_ns, u64 position) {
  if (!events.timed()) return position;
  return time_ns == 0 ? ~u64{0} - 1 : time_ns;
}

}  // namespace prof
