// All of a recording's traces, walked on every core and merged in time order.
#pragma once

#include "pt/piece_walker.h"

namespace prof {

class Symbolizer;

// A mark and the steps up to the next. Its blocks last as long as the TraceRuns.
struct TraceRun {
  const TraceMark& mark;
  std::span<const TraceStep> steps;
  u32 cpu = kNoCpu;
};

class TraceRuns {
 public:
  // Fails without a trace, and in a build without libipt. The arguments must outlive the result.
  static Result<std::unique_ptr<TraceRuns>> open(const Recording& recording, const ProcessModel& model,
                                                 const Symbolizer& symbolizer);

  const TraceSetting& setting() const { return setting_; }
  bool has_times() const { return !pieces_.empty() && pieces_.back().start_ns != 0; }

  // On the calling thread, until `visit` returns false. For `every_time`, see WalkContext.
  Status read(bool every_time, const std::function<bool(const TraceRun&)>& visit);

 private:
  TraceRuns(const Recording& recording, const ProcessModel& model, const Symbolizer& symbolizer, TraceSetting setting,
            std::vector<TracePiece> pieces);

  const Recording& recording_;
  const ProcessModel& model_;
  const TraceSetting setting_;
  const std::vector<TracePiece> pieces_;
  CodeFiles files_;
  std::deque<BlockCache> caches_;
};

}  // namespace prof
