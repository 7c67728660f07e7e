// Reads one sample at a time into what every consumer needs of it: its task, its weights and its whole chain.
#pragma once

#include "base/hash.h"
#include "ibs/ibs_sample.h"
#include "process/chain.h"
#include "samples/group_counts.h"
#include "samples/reading_context.h"

namespace prof {

// One for each thread. What it gives is valid until the next read().
class SampleReader {
 public:
  struct Task {
    u32 pid = 0;
    u32 tid = 0;
    TaskState state{.validity = {0, 0}};
    std::optional<u32> label;  // the caller's to set; kept while the rest stays the same
  };

  explicit SampleReader(const ReadingContext& context);

  // Whether one reader must be given all of the recording's samples, in order.
  static bool needs_order(const EventTable& events);

  // `position` is the record's own, as in Batch. False when it is malformed.
  bool read(Record record, u64 position);

  const Sample& sample() const { return sample_; }
  size_t event() const { return event_; }
  // IBS could not tell which instruction it had sampled. The sample is then at address 0, in no mode, with no chain.
  bool lacks_address() const { return lacks_address_; }
  const Attr& attr() const { return events_[event_].attr; }
  // The events that it counts for: its own, or each of its group that has gained something.
  std::span<const GroupCounts::Gain> gains() const { return gains_; }
  Task& task();

  // Makes `sample().chain` the whole chain, which may take unwinding. Call it once, before frames().
  void complete_chain();
  // After that, equal for samples with the same frames at the same places.
  Hash128 key_of_chain();
  StackEnd frames(std::vector<ChainFrame>& frames) const;

 private:
  void join_deferred_chain();

  const EventTable& events_;
  const ProcessModel& model_;
  const DeferredChains& deferred_;
  std::optional<Unwinder> unwinder_;
  GroupCounts group_counts_;
  std::vector<Task> tasks_;
  std::vector<IbsSource> ibs_sources_;  // by event

  Sample sample_;
  size_t event_ = 0;
  u64 when_ = 0;
  bool lacks_address_ = false;
  GroupCounts::Gain own_gain_;
  std::span<const GroupCounts::Gain> gains_;
  std::vector<u64> joined_;
  std::vector<u64> chain_;
  std::optional<StackEnd> known_end_;
};

}  // namespace prof
