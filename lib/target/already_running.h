// The kernel announces only what happens from now on. These records, dated 0, describe what is there already.
#pragma once

#include "base/result.h"
#include "events/target.h"
#include "host/cgroups.h"
#include "host/kernel_layout.h"
#include "records/event_table.h"

namespace prof {

struct AlreadyRunning {
  Buffer records;
  std::vector<Notice> notices;
  std::vector<KernelModule> modules;
};

// Those that are to be described.
struct Residents {
  std::vector<int> processes;
  std::optional<std::vector<Cgroup>> cgroups;  // else all
  bool whole_machine = false;
};
Residents residents_of(const Target& target, const Roots& roots);

// The kernel, its modules, the processes and, if `side_band` tracks them, the cgroups. Call it once that event is
// enabled, so that a change in between is described twice instead of never.
AlreadyRunning describe_already_running(const RecordedEvent& side_band, const Residents& residents, const Roots& roots);

// Appends records, dated `time_ns`, for a process that has joined the target since.
void describe_process(const RecordedEvent& side_band, int pid, u64 time_ns, const Roots& roots, Buffer& out);

// Nor does it announce modules. These records, dated `time_ns`, describe those that are not among `known`, which
// becomes the list of now.
Buffer describe_new_modules(const RecordedEvent& side_band, u64 time_ns, std::vector<KernelModule>& known,
                            const Roots& roots);

}  // namespace prof
