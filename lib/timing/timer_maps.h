// What the timer keeps in the kernel, and reading it back.
#pragma once

#include "host/cpus.h"
#include "timing/spans.h"
#include "timing/system_calls.h"

namespace prof {

// `frame` and `depth` are the stack pointer and 0; in Go, the goroutine and the depth in its stack; and for a pair of
// probes, the kernel's address of the task and how many pairs the call is nested in.
struct OpenCallKey {
  u32 process;
  u32 span;
  u64 frame;
  u64 depth;
};

struct CallStart {
  u64 start_ns;        // 0 for a call that began on a CPU that is not measured
  u64 return_address;  // its low half
  u64 entry;           // of a function
};

// Of each thread that has met a probe, by the kernel's address of its task, which an exec leaves as it is.
struct TimedThread {
  u64 start_ns;  // of the system call that it is in, if that is timed
  u32 process;
  SystemCallRoute route;  // without traits between calls
};

struct SpanTally {
  u64 entries;
  u64 stray_exits;
  u64 interrupted;
  u64 lost;
  u64 unsent;
  u64 total_ns;
  u64 max_ns;
};

struct SpanCounts {
  // An errno below kPlainErrors is its own index. Those from 512, which are meant for the kernel itself but do reach
  // programs, follow. The rest share index 0.
  static constexpr u32 kPlainErrors = 160;
  static constexpr u32 kFirstKernelError = 512;
  static constexpr u32 kErrors = kPlainErrors + 32;

  std::array<u64, DurationHistogram::kBuckets> durations;
  std::array<u64, kErrors> errors;
};

struct TimerTotals {
  u64 cost_ns;
  u64 threads_ended;
};

struct TimerMaps {
  struct Shape {
    std::vector<SpanName> names;
    std::optional<SystemCallRoutes> system_calls;
    std::optional<CpuList> cpus;  // only calls that begin on these are timed
    size_t capacity = 0;          // for threads, and for open calls
  };
  static Result<TimerMaps> make(Shape shape);

  Result<std::vector<TimerTotals>> read_totals() const;  // by CPU
  Result<Timings> read_timings() const;
  // Frees the places of calls that can no longer end.
  Status sweep() const;

  std::vector<SpanName> names;
  size_t capacity = 0;
  size_t cpus = 0;
  // CPUs share copies of the counts, a power of two of them, so that memory does not grow with CPUs times spans.
  size_t copies = 1;
  Fd threads;
  Fd open_calls;   // absent with only system calls
  Fd routes;       // absent without them
  Fd chosen_cpus;  // a flag for each; absent if all are measured
  Fd tallies;      // by span, for each CPU
  Fd counts;       // by span, and within that by copy
  Fd totals;       // one for each CPU
};

}  // namespace prof
