// The kernel announces only what happens from now on. These records, dated 0, describe what is there already.
#pragma once

#include "base/result.h"
#include "events/target.h"
#include "host/kernel_layout.h"
#include "records/event_table.h"

namespace prof {

struct AlreadyRunning {
  Buffer records;
  std::vector<Notice> notices;
  std::vector<KernelModule> modules;
};

// The kernel, its modules, the target's processes and, if `side_band` tracks them, the cgroups. Call it once that
// event is enabled, so that a change in between is described twice instead of never.
AlreadyRunning describe_already_running(const RecordedEvent& side_band, const Target& target, const Roots& roots);

// Nor does it announce modules. These records, dated `time_ns`, describe those that are not among `known`, which
// becomes the list of now.
Buffer describe_new_modules(const RecordedEvent& side_band, u64 time_ns, std::vector<KernelModule>& known,
                            const Roots& roots);

}  // namespace prof
