// Samples a target and, at each interval, gives the Profile of the last few seconds. No file is written, and memory
// depends on the window's length alone.
#pragma once

#include "capture/supervisor.h"
#include "process/chain.h"
#include "profile/profile.h"
#include "symbols/symbolizer.h"

namespace prof {

struct LiveOptions {
  // Samples reach the window in rounds that are a little shorter than this.
  static constexpr u64 kShortestIntervalNs = 500 * kNsPerMs;
  static constexpr u64 kLongestWindowNs = 600 * kNsPerSecond;

  RecordOptions record;
  u64 interval_ns = 2 * kNsPerSecond;
  u64 window_ns = 10 * kNsPerSecond;  // rounded up to whole intervals, of which it has at least one
  bool quick_start = false;           // the first interval is the shortest
  bool keep_cpu = false;
  bool keep_callers = true;
  RuntimesOwnFrames own_frames = RuntimesOwnFrames::Hidden;
  SymbolOptions symbols;  // `held` is supplied
};

struct LiveProfile {
  Profile profile;       // with the losses of its own time
  TimeRange window;      // on the monotonic clock
  u64 lost_in_all = 0;   // samples, since the start
  bool is_last = false;  // the run has ended
};

class LiveProfiler {
 public:
  // Call before any thread is started. The command, if any, runs from here on.
  static Result<std::unique_ptr<LiveProfiler>> start(const LiveOptions& options, Kernel& kernel, const Roots& roots);

  // Samples until the run ends, stop() is called or `show` fails, and then ends the command. `show` is called on this
  // thread. When it is slow, intervals are skipped and the next window is longer.
  Result<RunOutcome> run(const std::function<Status(LiveProfile)>& show);
  // The events without any samples. Call it before run().
  LiveProfile empty_profile() const;

  // These may be called from any thread.
  void stop(Status reason = {});  // an error leaves the command running
  void forget_samples();
  // For finding the very files that ran, while they are in the window. Valid as long as the profiler.
  SymbolOptions symbol_options() const;
  RecordedMachine machine() const;

 private:
  class WindowSink;
  LiveProfiler(std::unique_ptr<Session> session, const Roots& roots);

  const std::unique_ptr<Session> session_;
  RecordingListener unheard_;  // each Profile carries the notices instead
  Supervisor supervisor_;
  WindowSink* window_ = nullptr;  // the supervisor's
};

}  // namespace prof
