// Carries records from all the rings to their consumers, in as many lanes as the machine's size calls for.
#pragma once

#include "capture/lane.h"
#include "capture/sampling_plan.h"

namespace prof {

class Pipeline {
 public:
  struct Stages {
    // Once for each lane. The side band has exactly one, which has had every record that precedes a sample before
    // that sample reaches its own consumer.
    std::function<std::unique_ptr<RecordConsumer>(RingFamily family)> make_consumer;
    // Every lane has flushed a whole pass over its rings since the last call.
    std::function<Status()> finish_round;
    // The longest that samples may wait for their consumer, if that is less than the time between flushes.
    std::optional<u64> sample_patience_ns;
    // As the kernel writes their samples. If given, stack copies reach the consumers trimmed.
    const EventTable* events = nullptr;
  };

  // `rings` must outlive the pipeline. `cpus` are those that its threads may run on.
  static Result<std::unique_ptr<Pipeline>> start(std::vector<OpenRing>& rings, Stages stages, size_t cpus);
  ~Pipeline() { static_cast<void>(finish()); }

  // Until this is called no round is finished, so records may still be written ahead of everything in the rings.
  void allow_rounds();
  // Readable once a consumer has failed.
  int failure_descriptor() const { return failure_.get(); }
  // Call once the events are stopped. Gives the first failure.
  Status finish();

 private:
  Pipeline(Stages stages, Fd failure) : stages_(std::move(stages)), failure_(std::move(failure)) {}
  Status add_lane(std::vector<OpenRing*> rings, RingFamily family);
  Status flushed(size_t lane, u64 round);

  const Stages stages_;
  const Fd failure_;
  std::atomic<u64> round_ = 0;  // 0 until rounds are allowed
  std::mutex mutex_;
  std::vector<u64> flushed_in_;  // by lane
  Status status_;
  std::vector<std::unique_ptr<Lane>> lanes_;  // the side band's first
};

}  // namespace prof
