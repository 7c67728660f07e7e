// One event to measure: what the event syntax yields, what a command then fills in, and what a plan is made from.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/fd.h"
#include "events/tool_events.h"
#include "host/cgroups.h"
#include "host/cpus.h"
#include "records/abi.h"

namespace prof {

// A place in the target's code, which is found only once the target is known.
struct ProbeRequest {
  enum class Kind { FunctionEntry, StaticProbe };
  Kind kind = Kind::FunctionEntry;
  std::string text;                                       // as TargetFiles takes it
  auto operator<=>(const ProbeRequest&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct EventSpec {
  // From the syntax.
  std::string name;  // as perf shows it: "cycles:u", "cpu_core/cycles/", "sched:sched_switch"
  // type, config*, bp_*, exclude_*, precise_ip and pinned; sample_period or sample_freq only from a term.
  Attr attr{};
  std::string pmu;                 // its sysfs name; empty for the kernel's generic events on a uniform CPU
  std::optional<CpuList> cpus;     // the only CPUs that its PMU opens on
  bool one_core_type = false;      // on a hybrid CPU: time spent on other core types must not be scaled up
  bool cpu_wide_only = false;      // an uncore PMU, which knows nothing of tasks or cgroups
  bool levels_given = false;       // the user wrote u, k or h, so no fallback may change them
  bool highest_precision = false;  // P: precise_ip is lowered until it opens
  bool leader_samples = false;     // S: its samples carry the counts of its group
  bool in_group = false;           // a member of the group led by the nearest earlier event that is not one
  size_t typed_position = 0;       // of the event that the user typed; a glob or a hybrid CPU makes several of one
  std::string filter;
  double scale = 1;  // a count times this is in `unit`
  std::string unit;
  ToolEvent tool = ToolEvent::None;   // a dummy counter holds its place among the events, groups and cgroups
  std::optional<ProbeRequest> probe;  // likewise

  // From the command.
  std::optional<Cgroup> cgroup;
  std::optional<size_t> ring;  // index into the plan's rings; none when the event only counts
  // Opened CPU-wide on every online CPU, whatever the target: the side band under -C, a trigger's source.
  bool whole_machine = false;
  // Enabled as soon as the target runs, whatever -D says, and left alone by EventSet::enable and disable.
  bool tracking = false;
  // The index of an event that this one takes over from, while EventSet::use_twins says so.
  std::optional<size_t> twin_of;
  // A BPF program that decides, before the kernel builds a sample, whether there is to be one.
  std::shared_ptr<const Fd> gate;

  enum class IfUnsupported {
    Fail,
    Mark,        // stat: the event stays in the set, with no counters
    UseCpuClock  // record: sample cpu-clock instead, and say so
  };
  IfUnsupported if_unsupported = IfUnsupported::Fail;
};

}  // namespace prof
