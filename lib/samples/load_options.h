// Which samples of a recording are read, and what is kept of each.
#pragma once

#include <algorithm>

#include "host/cpus.h"
#include "perfdata/recording.h"
#include "process/chain.h"
#include "profile/trace_fields.h"
#include "pt/itrace_options.h"
#include "symbols/symbolizer.h"

namespace prof {

// What must be decided per sample. Filters on names work on the Profile.
struct LoadOptions {
  std::vector<TimeRange> times;  // none: all
  std::optional<CpuList> cpus;
  bool keep_cpu = false;
  bool keep_callers = true;
  bool keep_addresses = false;  // of a trace, whose instructions are otherwise merged where they have the same frames
  RuntimesOwnFrames own_frames = RuntimesOwnFrames::Hidden;
  u16 slices = 1;                        // of time, to tell entries apart by
  std::vector<TraceField> trace_fields;  // of tracepoints, likewise
  SymbolOptions symbols;
  std::optional<ItraceOptions> itrace;  // what to make of an Intel PT trace, if not exact counts
};

// Without the fields that the options drop.
inline Attr attr_as_read(Attr attr, const LoadOptions& options) {
  if (!options.keep_callers)
    attr.sample_type &= ~u64{PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_BRANCH_STACK};
  return attr;
}

inline bool is_within(const LoadOptions& options, const SampleId& sample) {
  const auto holds_sample = [&](const TimeRange& range) { return range.contains(sample.time_ns); };
  return (options.times.empty() || std::any_of(options.times.begin(), options.times.end(), holds_sample)) &&
         (!options.cpus ||
          std::binary_search(options.cpus->begin(), options.cpus->end(), static_cast<int>(sample.cpu)));
}

}  // namespace prof
