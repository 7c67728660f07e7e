// Everything that a sampling command sets up before its first sample: the target found, the events open.
#pragma once

#include "perfdata/metadata.h"
#include "pt/trace_info.h"
#include "session/by_cpu.h"
#include "session/record_options.h"

namespace prof {

struct Session {
  Target target;
  Run run;            // outlives the events, as it may wait for a command that is no longer measured
  EventSet events;    // the side band's is the last
  EventTable opened;  // as the kernel writes their records
  Metadata metadata;  // with the events as they are stored; its notices are those of the setting up
  std::optional<PtTraceInfo> trace;
  std::vector<Cgroup> cgroups;     // those that are sampled; none if any event is of the whole machine
  std::optional<size_t> wake_ups;  // the event of the machine's wake-ups, with --wall
  ByCpu by_cpu;
  Kernel& kernel;
  std::shared_ptr<const Fd> successors;  // of the events' gate, if they have one
  std::unique_ptr<RunCompanion> probes;  // of the events that are a function or a static probe
};

// Call before any thread is started. The command, if any, is waiting to be released by `run.start`.
Result<std::unique_ptr<Session>> open_session(const RecordOptions& options, Kernel& kernel, const Roots& roots);

}  // namespace prof
