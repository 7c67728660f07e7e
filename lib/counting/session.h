// The run loop of stat: one run, its intervals, or repeated runs, turned into periods.
#pragma once

#include "counting/period.h"
#include "events/measurement.h"

namespace prof {

struct CountingOptions {
  Measurement measurement;
  int detail = 0;
  bool no_events = false;
  Aggregation aggregation = Aggregation::Global;
  u64 runs = 1;  // 0: until interrupted
  std::optional<u64> interval_ns;
  std::optional<u64> interval_limit;
};

// An error from it ends the counting.
class CountingListener {
 public:
  virtual ~CountingListener() = default;
  // Once, when the target is running, and before any period.
  virtual Status started() = 0;
  // Each comes once, however many runs there are, and before the period that it bears on.
  virtual void notice(const Notice& notice) = 0;
  virtual Status period(const Period& period) = 0;
};

// Gives the workload's exit status; of repeated runs, the last that was not 0.
Result<int> count_events(const CountingOptions& options, Kernel& kernel, const Roots& roots,
                         CountingListener& listener);

}  // namespace prof
