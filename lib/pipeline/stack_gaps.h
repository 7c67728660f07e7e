// The kernel's copy of a stack ends at a page that the thread has never touched, as in musl's printf, which has a
// large buffer that it seldom fills. Reading such a page from outside maps the shared page of zeros there, at no cost
// in memory, and later copies go on past it.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "host/roots.h"
#include "records/sample.h"
#include "unwind/unwinder.h"

namespace prof {

class StackGaps {
 public:
  explicit StackGaps(Roots roots) : roots_(std::move(roots)) {}

  // Does nothing where it may not read the thread's memory, or has had too many to do of late.
  void bridge(const Sample& sample, StackGap gap);

 private:
  Roots roots_;
  absl::flat_hash_set<std::pair<u64, u64>> tried_;  // threads and addresses
  u64 forget_at_ns_ = 0;
};

}  // namespace prof
