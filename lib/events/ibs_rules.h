// What the PMUs of AMD's instruction-based sampling (IBS) accept, and why they refuse the rest.
#pragma once

#include "events/event_set.h"
#include "host/pmu.h"
#include "records/ibs_events.h"

namespace prof {

inline bool is_ibs(const EventSpec& spec) { return spec.pmu == kIbsOp || spec.pmu == kIbsFetch; }

// Makes ibs_op events of the precise ones that the kernel would hand to it, so that its rules apply to them and their
// registers are recorded. Then refuses what no IBS takes. `period` is for the events that have no rate of their own.
Status prepare_ibs_events(std::span<EventSpec> specs, std::optional<u64> period, std::span<const Pmu> pmus);

// IBS cannot leave out user space or the kernel, but where the PMU has `swfilt`, its driver can.
void ask_for_ibs_filter(EventSpec& spec, const Roots& roots);
// For an event that asked only for the best precision to be had. The notice says what is lost.
Notice sample_without_ibs(EventSpec& spec);

// The causes that may lie behind EINVAL, each with its remedy.
std::vector<std::string> ibs_remedies(const EventSpec& spec, const Scope& scope, const Roots& roots);

}  // namespace prof
