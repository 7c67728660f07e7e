// A recording's Intel PT traces as one stream of items in time order.
#pragma once

#include <functional>

#include "base/result.h"
#include "pt/itrace_options.h"
#include "pt/trace_item.h"

namespace prof {

class ReadingContext;
class TraceRuns;
struct TraceRun;

using TraceItemVisitor = std::function<bool(const TraceItem&)>;

// Decodes on every core, and calls `visit` on the calling thread until it returns false. Each thread's items are in
// the order in which they happened. Fails without a PT trace (see has_intel_pt), and in a build without libipt.
// Gives a notice for each kind of error, and for each file that is missing.
Result<std::vector<Notice>> decode_trace(const ReadingContext& context, const ItraceOptions& options,
                                         const TraceItemVisitor& visit);
// Without `every_time` it is faster, and times advance only at PSBs and where tracing begins or ends.
// `count` sees each run before its items are made. Either function may be empty.
Result<std::vector<Notice>> decode_trace(const ReadingContext& context, TraceRuns& runs, const ItraceOptions& options,
                                         bool every_time, const TraceItemVisitor& visit,
                                         const std::function<void(const TraceRun&)>& count = {});

}  // namespace prof
