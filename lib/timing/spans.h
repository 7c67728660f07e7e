// What can be timed, and what timing it gives.
#pragma once

#include <optional>

#include "sites/site.h"
#include "timing/histogram.h"

namespace prof {

// From one static probe to another, on one thread.
struct ProbePair {
  StaticProbe start;
  StaticProbe end;
};

struct Spans {
  std::vector<FunctionSites> functions;
  std::vector<ProbePair> probe_pairs;
  std::optional<std::vector<std::string>> system_calls;  // an empty list means all of them
};

enum class SpanKind : u8 { Function, ProbePair, SystemCall };

struct SpanName {
  std::string name;
  SpanKind kind = SpanKind::Function;
};

struct ErrorCount {
  int number = 0;  // 0 for all those that no errno is known for
  u64 calls = 0;
};

struct SpanTimes {
  SpanName span;
  u64 calls = 0;        // timed from entry to exit
  u64 errors = 0;       // of those
  u64 interrupted = 0;  // of those, by a signal. The kernel then starts the call again, or fails it with EINTR.
  u64 unfinished = 0;   // only one end was seen
  u64 lost = 0;         // there was no room to remember their start
  u64 total_ns = 0;
  DurationHistogram durations;
  std::vector<ErrorCount> errors_by_number;  // the commonest first
};

struct Timings {
  std::vector<SpanTimes> spans;
  u64 lost = 0;
  u64 unsent = 0;  // calls that were timed, but for which CallOutput had no room
};

}  // namespace prof
