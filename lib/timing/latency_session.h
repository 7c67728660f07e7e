// `prof latency`: finds what is to be timed, times it in the target, and sees that this does not cost too much.
#pragma once

#include <future>

#include "events/measurement.h"
#include "hooks/cost_guard.h"
#include "timing/call_timer.h"

namespace prof {

struct LatencyOptions {
  Measurement measurement;
  std::vector<std::string> functions;
  std::vector<std::pair<std::string, std::string>> probe_pairs;
  std::optional<std::vector<std::string>> system_calls;  // an empty list means all of them
};

struct LatencyResult {
  struct Row {
    SpanTimes times;
    CallCost cost;
  };
  // The functions and pairs as they were asked for, and then the system calls by their total time. One of those that
  // was never made is left out, unless it was asked for by name.
  std::vector<Row> rows;
  u64 lost = 0;
  u64 unsent = 0;  // see Timings
  u64 late_processes = 0;
  bool stopped_for_cost = false;
  u64 measured_ns = 0;

  bool complete() const { return lost == 0 && late_processes == 0 && !stopped_for_cost; }
};

// All but the Run, which its caller drives it from.
class LatencySession {
 public:
  static Result<std::unique_ptr<LatencySession>> open(const LatencyOptions& options, const Target& target,
                                                      std::span<const Cgroup> cgroups, Kernel& kernel,
                                                      const Roots& roots, const CallOutput& output = {});

  const Spans& spans() const { return timer_->spans(); }
  const std::vector<SpanName>& names() const { return timer_->names(); }

  // On once, and then off for good. After a delay, it is only now that the probes go into the target.
  Status turn(bool on);
  // keep_up() is due when this is ready, and at the time on the monotonic clock that it last gave.
  pollfd polled() const { return stopped_ns_ ? pollfd{-1} : hooks_->polled(); }
  Result<u64> keep_up();
  bool stopped_for_cost() const { return stopped_for_cost_; }
  std::vector<Notice> take_notices();

  // Takes the probes out. There may be notices afterwards.
  Result<LatencyResult> finish();

 private:
  LatencySession() = default;
  Status guard_cost(u64 now_ns);
  void explain(const LatencyResult& result);

  std::future<void> own_probes_removal_;
  std::unique_ptr<CallTimer> timer_;
  std::unique_ptr<Hooks> hooks_;
  std::vector<CallCost> costs_;  // as probe_styles() has them
  double max_overhead_percent_ = 0;
  CostGuard::CpuClock target_cpu_ns_;
  std::optional<CostGuard> guard_;
  std::vector<Notice> notices_;
  bool is_attached_ = false;
  bool stopped_for_cost_ = false;
  std::optional<u64> started_ns_;
  std::optional<u64> stopped_ns_;
  u64 check_at_ns_ = 0;
};

// The cgroups of -G and --for-each-cgroup.
Result<std::vector<Cgroup>> cgroups_to_time(const Measurement& measurement, const Roots& roots);

struct LatencyOutcome {
  LatencyResult result;
  int exit_status = 0;
};

// A whole run, without a recording. Notices go to the run's `tell`.
Result<LatencyOutcome> measure_latency(const LatencyOptions& options, Kernel& kernel, const Roots& roots);

}  // namespace prof
