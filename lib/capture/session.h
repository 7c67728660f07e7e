// Everything that a sampling command sets up before its first sample: the target found, the events open.
#pragma once

#include "capture/record_options.h"
#include "perfdata/metadata.h"
#include "pt/trace_info.h"

namespace prof {

struct Session {
  Target target;
  EventSet events;  // the side band's is the last
  Run run;
  EventTable opened;  // as the kernel writes their records
  Metadata metadata;  // with the events as they are stored; its notices are those of the setting up
  std::optional<PtTraceInfo> trace;
};

// Call before any thread is started. The command, if any, is waiting to be released by `run.start`.
Result<std::unique_ptr<Session>> open_session(const RecordOptions& options, Kernel& kernel, const Roots& roots);

// None if any event is of the whole machine.
std::vector<Cgroup> cgroups_of(const EventSet& events);

// Of the cgroups that were sampled and have since been removed.
std::vector<Notice> vanished_cgroups(const EventSet& events);

}  // namespace prof
