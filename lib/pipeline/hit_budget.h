// The default rate of the software events that count something, such as page faults.
//
// They come in bursts, which the kernel's own steering of a frequency misses. So every hit is sampled, as long as that
// stays within a budget. Beyond it the event hands over to a twin that samples one hit in many, until it is calm again.
// Each sample is stored with the number of hits that it stands for.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <mutex>

#include "events/event_set.h"
#include "pipeline/consumer.h"
#include "records/event_table.h"
#include "session/sampling_plan.h"

namespace prof {

// Any thread may use it.
class HitBudget {
 public:
  // `stored` are the events as they are stored. Both must outlive it.
  HitBudget(EventSet& events, const std::vector<RecordedEvent>& stored);

  // A stage, after the one that unwinds, that gives each sample of such an event its period.
  std::unique_ptr<RecordConsumer> make_stage(std::unique_ptr<RecordConsumer> next);
  // Now and then.
  void refill();

 private:
  class Stage;
  struct Account {
    size_t event = 0;
    Attr stored;
    absl::flat_hash_set<u64> ids;         // of the event and its twin
    absl::flat_hash_set<u64> sparse_ids;  // of the twin
    double credit = 0;                    // in hits
    bool sparse = false;
    int confirmations_due = 0;
  };

  void spend(Account& account, u64 hits);
  void choose(Account& account, bool sparse);

  EventSet& events_;
  std::mutex mutex_;
  std::vector<Account> accounts_;
  u64 refilled_ns_ = 0;
};

}  // namespace prof
