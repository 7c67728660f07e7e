// Decides, in `auto` mode, how much of the stack each sample copies.
//
// Recording starts with a large copy, which is right for any target. If the samples then show that a small one would
// have given the same stacks, as it does where frame pointers are kept, each event hands over to a twin that asks
// for that. The first stack that the small copy cuts brings the large one back.
#pragma once

#include <mutex>

#include "events/event_set.h"
#include "session/sampling_plan.h"

namespace prof {

// What one batch of samples showed.
struct CopyEvidence {
  u64 small_sufficed = 0;  // samples that had a large copy and no need of it
  bool large_needed = false;
};

// Any thread may use it.
class CopySize {
 public:
  explicit CopySize(EventSet& events);

  void learn(const CopyEvidence& evidence);
  // Now and then. A task that is forking during a handover can inherit the old state, so it is made again.
  void confirm();

 private:
  EventSet& events_;
  const bool has_twins_;
  std::mutex mutex_;
  bool small_ = false;
  u64 streak_ = 0;
  u64 streak_needed_ = 500;
  int confirmations_due_ = 0;
};

}  // namespace prof
