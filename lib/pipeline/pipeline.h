// Carries records from all the rings to their consumers, in as many lanes as the machine's size calls for.
#pragma once

#include "pipeline/lane.h"
#include "session/sampling_plan.h"

namespace prof {

class Pipeline : private Lane::Owner {
 public:
  class Stages {
   public:
    virtual ~Stages() = default;
    // From start(), once for each lane. The side band has exactly one, which has had every record that precedes a
    // sample before that sample reaches its own stages.
    virtual std::unique_ptr<RecordConsumer> make_stages(RingFamily family) = 0;
    // On any lane's worker, one at a time: every lane has flushed a whole pass over its rings since the last call.
    virtual Status finish_round() { return {}; }
  };

  struct Options {
    size_t cpus = 1;  // that its threads may run on
    // The longest that samples may wait for their stages, if that is less than the time between flushes.
    std::optional<u64> sample_patience_ns;
    std::optional<u64> side_band_pause_ns;  // after each pass, if longer than usual
    bool trims_copies = true;               // stack copies reach the stages without their unfilled room
  };

  // `events` are as the kernel writes their records, and the last is the side band's. The references must outlive it.
  static Result<std::unique_ptr<Pipeline>> start(std::vector<OpenRing>& rings, const EventTable& events, Stages& stages,
                                                 const Options& options);
  ~Pipeline() override { static_cast<void>(finish()); }

  // Until this is called the side band is held back and no round is finished, so records may still be put ahead of
  // everything in the rings. It returns once the side band has caught up.
  void begin();
  // From any thread, until finish() is called. Returns once the side band's stages have had all that is in its rings.
  void catch_up_side_band() { lanes_[0]->catch_up(); }
  // Readable once a consumer has failed.
  int failure_descriptor() const { return failure_.get(); }
  // Call once the events are stopped. Gives the first failure.
  Status finish();

 private:
  Pipeline(Stages& stages, Fd failure) : stages_(stages), failure_(std::move(failure)) {}
  Status add_lane(RingFamily family, Lane::Setup setup);
  u64 round() const override { return round_; }
  Status flushed(size_t lane, u64 round) override;
  void failed(Error error) override;

  Stages& stages_;
  const Fd failure_;
  std::atomic<u64> round_ = 0;
  std::mutex mutex_;             // for the next two; taken before any of the stages'
  std::vector<u64> flushed_in_;  // by lane
  Status status_;
  std::vector<std::unique_ptr<Lane>> lanes_;  // the side band's first
};

}  // namespace prof
