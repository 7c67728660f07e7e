#include "load/load_profile.h"

#include "latency/call_profile.h"
#include "pt/packet_counter.h"
#include "pt/trace_setting.h"
#include "samples/tracepoint_counter.h"
#include "trace/trace_profile.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

// Null without a trace. A build that cannot decode one still shows the samples beside it.
Result<std::unique_ptr<TraceProfile>> count_trace(Scan& scan) {
  const LoadOptions& options = scan.options();
  Profile& profile = scan.profile;
  if (!options.itrace && !find_trace_info(scan.recording())) return nullptr;
  if (const auto decoder = PacketCounter::create(); !decoder && !options.itrace && !profile.entries.empty()) {
    profile.notices.push_back({decoder.error().message, decoder.error().remedy});
    return nullptr;
  }
  return TraceProfile::count(scan);
}

}  // namespace

Result<Profile> load_profile(ReadingContext& context, const LoadOptions& options, WakerStacks* wakers,
                             SharedSlices slices) {
  Scan scan(context, options);
  if (records_timed_calls(context.recording())) return load_call_profile(scan);
  if (records_wall_time(context.recording())) return load_wall_profile(scan, wakers);
  std::unique_ptr<TraceProfile> trace;
  PROF_TRY(scan.run([&]() -> Status {
    if (slices.count > 1) std::tie(scan.profile.times, scan.profile.slices) = std::pair(slices.times, slices.count);
    std::deque<SampleCounter> counters;
    std::deque<TracepointCounter> field_counters;
    PROF_TRY(options.trace_fields.empty() ? scan.read(counters, Scan::kMostThreads)
                                          : scan.read(field_counters, Scan::kMostThreads, context));
    scan.drop_idle_events();
    trace = PROF_TRY(count_trace(scan));
    return {};
  }));
  if (trace) trace->finish();
  return std::move(scan.profile);
}

Result<Profile> load_profile(const Recording& recording, const LoadOptions& options) {
  ReadingContext context(recording, options.symbols);
  return load_profile(context, options);
}

}  // namespace prof
