// Takes a session's samples as far as finished records: unwound, counted, and with their processes known.
#pragma once

#include "capture/hit_budget.h"
#include "capture/own_loss.h"
#include "capture/pipeline.h"
#include "capture/session.h"
#include "capture/stack_stage.h"
#include "capture/tally.h"
#include "capture/target_filter.h"
#include "capture/task_event_cost.h"
#include "host/kernel_layout.h"

namespace prof {

class Sampler {
 public:
  struct Destination {
    // Each lane's last stage.
    std::function<std::unique_ptr<RecordConsumer>(RingFamily family)> make_stage;
    // Gets the records that describe what was running before, and later those of each new module.
    std::function<Status(Bytes records)> already_running;
    std::function<Status()> finish_round;
    // The time of the oldest sample that it may yet look up in the process model. May be empty.
    std::function<u64()> needs_past_since_ns;
    // Once the side band is on, and before the other events are. May be empty.
    std::function<Status()> tracking_started;
  };

  // `session` must outlive it. Each notice is told, and added to the session's metadata.
  Sampler(Session& session, const Roots& roots, StackStages::Options options, std::function<void(const Notice&)> tell);

  // Starts the lanes, then the run.
  Status start(Destination destination);
  // Readable once a stage has failed.
  int failure_descriptor() const { return pipeline_->failure_descriptor(); }
  // Stops the events, and waits until the destination has had everything.
  Status stop();

  // After stop(). Finds the loss that the rings have not reported, and how much was the target's. Gives the records
  // that store it.
  Buffer close_tally();
  // With the target's own losses, as far as they are known.
  Totals totals() const;

  void warn(std::span<const Notice> notices);
  Tracker& tracker() { return tracker_; }
  Tally& tally() { return tally_; }
  UsedPlaces used_places() const { return stacks_.used_places(); }

 private:
  std::unique_ptr<RecordConsumer> make_stages(RingFamily family);
  Status finish_round();
  void follow_machine(std::span<const Notice> notices);

  Session& session_;
  const Roots roots_;
  const std::function<void(const Notice&)> tell_;
  Destination destination_;
  Tally tally_{session_.opened};
  CopySize copy_size_{session_.events};
  HitBudget hit_budget_{session_.events, session_.metadata.events};
  std::optional<TargetFilter> filter_;
  std::optional<OwnLoss> own_loss_;
  std::optional<TaskEventCost> task_cost_;
  Tracker tracker_;
  StackStages stacks_;
  std::vector<KernelModule> modules_;
  std::deque<Notice> cpu_notices_;  // those that are in the metadata
  Status modules_stored_;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace prof
