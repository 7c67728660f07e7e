// A recording's Intel PT traces as one stream of items in time order.
#pragma once

#include <array>
#include <functional>

#include "base/result.h"
#include "pt/itrace_options.h"
#include "pt/trace_item.h"

namespace prof {

class ReadingContext;
class TraceRuns;

struct TraceSummary {
  u64 instructions = 0;
  std::array<u64, kTraceErrorKinds> errors{};  // by TraceError, whether or not they were asked for
  std::vector<Notice> notices;                 // one for each kind of error, and for each file that is missing
};

// Decodes on every core, and calls `visit` on the calling thread until it returns false. Each thread's items are in
// the order in which they happened. Fails without a PT trace (see has_intel_pt), and in a build without libipt.
Result<TraceSummary> decode_trace(const ReadingContext& context, const ItraceOptions& options,
                                  const std::function<bool(const TraceItem&)>& visit);
// Without `every_time` it is faster, and times advance only at PSBs and where tracing begins or ends.
Result<TraceSummary> decode_trace(const ReadingContext& context, TraceRuns& runs, const ItraceOptions& options,
                                  bool every_time, const std::function<bool(const TraceItem&)>& visit);

}  // namespace prof
