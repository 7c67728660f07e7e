// Turns a recording's samples into a Profile, on every core.
#pragma once

#include <algorithm>

#include "analysis/decoded_trace.h"
#include "analysis/profile.h"
#include "host/cpus.h"
#include "perfdata/recording.h"
#include "symbols/symbolizer.h"

namespace prof {

// What must be decided per sample. Filters on names work on the Profile.
struct LoadOptions {
  std::vector<TimeRange> times;  // none: all
  std::optional<CpuList> cpus;
  bool keep_cpu = false;
  bool keep_addresses = false;  // of a trace, whose instructions are otherwise merged where they have the same frames
  u16 slices = 1;               // of time, to tell entries apart by
  SymbolOptions symbols;
  std::optional<ItraceOptions> itrace;  // what to make of an Intel PT trace, if not exact counts
};

// Asking for times or CPUs that the recording did not store is an error that names the flag to record with.
Status check_fields(const Recording& recording, const LoadOptions& options);

inline bool is_within(const LoadOptions& options, const SampleId& sample) {
  const auto holds_sample = [&](const TimeRange& range) { return range.contains(sample.time_ns); };
  return (options.times.empty() || std::any_of(options.times.begin(), options.times.end(), holds_sample)) &&
         (!options.cpus ||
          std::binary_search(options.cpus->begin(), options.cpus->end(), static_cast<int>(sample.cpu)));
}

Result<Profile> load_profile(const Recording& recording, const LoadOptions& options);

class ReadingContext;
// For a caller that goes on to read the samples itself. The context's symbol options are the ones that count.
Result<Profile> load_profile(ReadingContext& context, const LoadOptions& options);

}  // namespace prof
