#include "trace/trace_times.h"

#include "pt/trace_runs.h"
#include "samples/reading_context.h"

namespace prof {

Result<std::optional<TimeRange>> trace_times(const Recording& recording, const SymbolOptions& options) {
  const ReadingContext context(recording, options);
  const auto runs = PROF_TRY(TraceRuns::open(recording, context.model(), context.symbolizer()));
  std::optional<TimeRange> times;
  PROF_TRY(runs->read(true, [&](const TraceRun& run) {
    const u64 time_ns = run.mark.time_ns;
    if (time_ns != 0 && run.mark.type != TraceMark::Type::Unfollowed)
      times = TimeRange{times ? times->first_ns : time_ns, time_ns};
    return true;
  }));
  return times;
}

}  // namespace prof
