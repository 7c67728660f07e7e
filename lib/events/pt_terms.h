// Intel PT's terms: their defaults, and which values the processor takes. All of it comes from sysfs.
#pragma once

#include "events/syntax.h"

namespace prof {

inline constexpr std::string_view kIntelPtPmu = "intel_pt";

// From its text alone, for choices that are made before the machine is looked at.
inline bool asks_for_trace(const EventRequest& request) {
  return request.text.find(std::string(kIntelPtPmu) + "/") != std::string::npos;
}

// The value of a file in the PMU's caps directory; 0 if there is none.
u64 pt_capability(const Pmu& pmu, std::string_view name);
// The bits of the config that a term takes; 0 if the kernel does not know the term.
u64 pt_term_mask(const Pmu& pmu, const std::string& term);
u64 pt_term_value(const Pmu& pmu, const std::string& term, u64 config);

// What the terms that the user leaves out come to.
u64 default_pt_config(const Pmu& pmu);
// The kernel would say only EINVAL.
Status check_pt_config(const Pmu& pmu, u64 config);

}  // namespace prof
