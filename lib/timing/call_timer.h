// Times calls in the kernel: pairs each entry with its exit, and keeps a histogram of the durations for each span.
#pragma once

#include <map>

#include "hooks/hooks.h"
#include "timing/timer_code.h"

namespace prof {

// The ways of timing a call that differ in cost. The kernel emulates a few instructions, and must single-step the rest.
enum class ProbeStyle : u8 {
  EmulatedWithReturnProbe,
  SteppedWithReturnProbe,
  EmulatedWithReturns,
  SteppedWithReturns,
  ProbePair,
  SystemCall
};

struct CallCost {
  u64 whole_ns = 0;   // what timing one call adds to the target's run
  u64 inside_ns = 0;  // the part of that which is in the call's measured duration
};
using CallCosts = std::map<ProbeStyle, CallCost>;

// For each function and pair, in order, and then once for all system calls.
std::vector<std::vector<ProbeStyle>> probe_styles(const Spans& spans, const CallOutput& output);

class CallTimer {
 public:
  struct Options {
    CallOutput output;
    CallCosts costs;
    std::optional<CpuList> cpus;        // only calls that begin on these are timed
    size_t capacity = size_t{1} << 17;  // of calls open at once, and of threads
  };
  static Result<std::unique_ptr<CallTimer>> create(Spans spans, Options options);

  // Adds its actions to `hooks`, which the caller turns on and off, once. The timer must outlive them.
  Status attach(Hooks& hooks);

  const Spans& spans() const { return spans_; }
  // Indexed by TimedCall::span: the functions, then the pairs of probes, then the system calls.
  const std::vector<SpanName>& names() const { return maps_.names; }

  // What CallOutput has cost so far on each CPU. The hooks keep count of the rest, going by Options::costs.
  Result<std::vector<u64>> read_costs() const;
  // Forgets the open calls of tasks that have ended, which stay counted as unfinished.
  Status sweep();
  // Once the hooks are off. Calls that are still open are unfinished.
  Result<Timings> read() const { return maps_.read_timings(); }

 private:
  CallTimer(Spans spans, Options options, TimerMaps maps)
      : spans_(std::move(spans)), options_(std::move(options)), maps_(std::move(maps)) {}
  Hooks::Action action(std::function<void(TimerCode&)> write) const;
  u64 cost_of(ProbeStyle style) const;
  Status attach_body(Hooks& hooks, u32 span, const FunctionBody& body) const;
  Status watch_thread_ends();

  Spans spans_;
  Options options_;
  TimerMaps maps_;
  Fd thread_ends_;
  u64 threads_swept_ = 0;
};

}  // namespace prof
