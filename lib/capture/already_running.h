// The kernel announces only what happens from now on. These records, dated 0, describe what is there already.
#pragma once

#include "base/result.h"
#include "events/target.h"
#include "records/event_table.h"

namespace prof {

struct AlreadyRunning {
  Buffer records;
  std::vector<Notice> notices;
};

// The kernel, its modules, the target's processes and, if `side_band` tracks them, the cgroups. Call it once that
// event is enabled, so that a change in between is described twice instead of never.
AlreadyRunning describe_already_running(const RecordedEvent& side_band, const Target& target, const Roots& roots);

}  // namespace prof
