// The part of prof latency that keeps stacks: -o and --slower-than.
#pragma once

#include "latency/slow_calls.h"
#include "prof/command.h"
#include "timing/call_recorder.h"

namespace prof {

class LatencyRecording {
 public:
  struct Outcome : LatencyOutcome {
    std::optional<SlowCalls> slow;
  };

  void declare(CommandLine& line);
  // Without those flags, it only times the calls.
  Result<Outcome> run(const LatencyOptions& options, const Invocation& invocation);

 private:
  Status check(const LatencyOptions& options) const;

  CallRecordingOptions options_;
  std::optional<std::string> path_;
};

}  // namespace prof
