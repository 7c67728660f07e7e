// The few instructions that `python -X perf` copies for each function, to call the evaluator from. They have no unwind
// table, and before 3.14 no frame pointer on x86-64.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <shared_mutex>

#include "runtimes/live_runtime.h"

namespace prof::python {

// Those of one process. Any thread may use it.
class Trampolines {
 public:
  Trampolines(Architecture architecture, const TargetMemory& memory) : architecture_(architecture), memory_(memory) {}

  // As RuntimeProcess::step_over_generated. `calls_evaluator` says that the frame's callee is the evaluator.
  bool step(const GeneratedFrame& frame, bool calls_evaluator);

  // Looks at the code, the first time that an address in its page is asked about.
  bool holds(u64 address);
  // Knows only the pages that have been met.
  bool is_known(u64 address) const;

 private:
  std::optional<u64> pushed_at(u64 address) const;
  void note(u64 address, bool is_trampoline);

  const Architecture architecture_;
  const TargetMemory& memory_;
  mutable std::shared_mutex mutex_;
  absl::flat_hash_map<u64, bool> pages_;
};

}  // namespace prof::python
