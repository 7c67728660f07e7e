// What `prof latency` adds to the sample that it takes as a call ends.
#pragma once

#include "records/event_table.h"

namespace prof {

// It is the sample's raw data, in the ring and in the file.
struct TimedCall {
  enum Flag : u16 {
    kSampledInCaller = 1,  // by a return probe
    kSharedThread = 2,     // it may have left its thread for a time, as a goroutine or a fiber does
  };

  u64 start_ns = 0;  // on the monotonic clock
  u64 duration_ns = 0;
  u64 entry = 0;  // the address at which a function's call began; otherwise 0
  u32 span = 0;   // which of the functions, pairs of probes and system calls that are timed
  u16 error = 0;  // a system call's errno
  u16 flags = 0;
};

inline constexpr std::string_view kTimedCallsEvent = "call-time";

inline bool is_bpf_output(const Attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_BPF_OUTPUT;
}

inline bool holds_timed_calls(const RecordedEvent& event) {
  return is_bpf_output(event.attr) && event.name == kTimedCallsEvent;
}

inline std::optional<TimedCall> timed_call_of(const Sample& sample) {
  if (sample.raw.size() < sizeof(TimedCall)) return std::nullopt;
  return load<TimedCall>(sample.raw.data());
}

}  // namespace prof
