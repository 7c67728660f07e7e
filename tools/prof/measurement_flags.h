// The flags that the measuring commands share.
#pragma once

#include "events/measurement.h"
#include "prof/command_line.h"

namespace prof {

// Is offered each --filter first, and gives nothing for one that it leaves to the -e before it.
using FilterClaim = std::function<std::optional<Status>(std::string_view filter)>;

// -e --filter -G --for-each-cgroup -p -t -a -C -i -D --duration, and the operands as the command to run, which the
// caller copies into `measurement.target.command`.
void declare_measurement_flags(CommandLine& line, Measurement& measurement, const FilterClaim& claim = {});
// Parts of those, for a command that has no -D or --control.
void declare_events_and_target(CommandLine& line, Measurement& measurement, const FilterClaim& claim = {});
// For a command that has no events or --control.
void declare_target_and_timing(CommandLine& line, Measurement& measurement);
void declare_duration_flag(CommandLine& line, RunOptions& run);

// Seconds, or a length with units: "500ms", "1h30m", "2 days".
Result<u64> parse_typed_duration(std::string_view text);

// For a list of process or thread ids.
CommandLine::Handler append_ids(std::vector<int>& ids);

}  // namespace prof
