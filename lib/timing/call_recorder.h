// `prof latency` with a recording: the ordinary recorder takes a sample as each call ends and, to explain slow calls,
// the wall time of the threads that are inside one.
#pragma once

#include "recorder/recorder.h"
#include "timing/latency_session.h"

namespace prof {

struct CallRecordingOptions {
  RecordOptions record;  // its measurement is ignored
  std::optional<u64> slower_than_ns;
};

struct CallRecordingOutcome {
  LatencyOutcome timed;
  RecordOutcome recorded;
};

// Notices go to the run's `tell`.
Result<CallRecordingOutcome> record_calls(const LatencyOptions& options, CallRecordingOptions recording, Kernel& kernel,
                                          const Roots& roots);

}  // namespace prof
