// Counts what passes through the pipeline, and at the end what never reached it.
#pragma once

#include <mutex>

#include "perfdata/metadata.h"
#include "perfdata/survey.h"
#include "pipeline/consumer.h"
#include "session/sampling_plan.h"

namespace prof {

struct Totals {
  u64 samples = 0;
  u64 tasks_started = 0;
  Losses lost;
  std::optional<TimeRange> sample_times;
};

// What a record from a ring of that family says was lost.
Losses losses_in(Record record, RingFamily family);
void add_losses(Losses& sum, const Losses& more);

// Of the time in which no sample could be taken: an event had no counter, or tasks were shorter than a period.
std::vector<Notice> explain_unsampled_time(const EventSet& events, const Totals& totals);

// Shared by the lanes.
class Tally {
 public:
  explicit Tally(const EventTable& events) : events_(events) {}

  // A stage that counts records and passes them to `next`.
  std::unique_ptr<RecordConsumer> make_stage(RingFamily family, std::unique_ptr<RecordConsumer> next);
  void add(Bytes records, RingFamily family);
  Totals totals() const;

  // Call once the events are stopped and their rings drained. Finds the loss that the rings have not reported, and
  // gives the records that store it.
  Buffer close(EventSet& events);

 private:
  void close_with_totals(const EventSet& events, Buffer& out);
  void close_by_provoking(EventSet& events, Buffer& out);
  u64& lost_in(size_t family) { return family == kSideBandRings ? totals_.lost.side_band : totals_.lost.samples; }

  const EventTable& events_;
  mutable std::mutex mutex_;
  Totals totals_;
  std::array<u64, 2> reported_by_rings_{};  // by family
};

}  // namespace prof
