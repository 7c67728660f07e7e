// How much work each recording covers. Costs can only be compared for the same work.
#pragma once

#include "diff/diff_run.h"
#include "perfdata/metadata.h"

namespace prof {

// Why a recording may not cover just one whole run of a command, as in "was stopped before its command ended".
// Empty if it does.
std::string why_open_ended(const Metadata& metadata);

// "OLD,NEW", or a value for each recording. Gives one for each recording, the old ones first.
Result<std::vector<double>> parse_work(std::string_view text, size_t old_runs, size_t new_runs);

// Whether a thread, or the machine, was so busy that its own speed may have set how much it did in a second.
bool may_be_saturated(const DiffRun& run);

}  // namespace prof
