// Builds the process model of a stored recording.
#pragma once

#include "perfdata/recording.h"
#include "process/process_model.h"

namespace prof {

// Before any record.
ProcessModel empty_model(const Metadata& metadata);

// In the order of their moments.
void visit_side_band(const Recording& recording, const std::function<void(const Sideband&, u64 when)>& visit);
// `changes` are in that order too.
ProcessModel replay_side_band(const Recording& recording, std::span<const CodeChange> changes = {});

// The moment at which to look a sample up in that model.
inline u64 moment_of(const EventTable& events, u64 time_ns, u64 position) {
  if (!events.timed()) return position;
  return time_ns == 0 ? ~u64{0} - 1 : time_ns;
}

}  // namespace prof
