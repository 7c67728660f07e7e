// Runs every kind of recording, from the start of its events to the end of its command. It takes the samples as far as
// finished records: unwound, counted, and with their processes known. What becomes of those is up to its sink.
#pragma once

#include "capture/recording_sink.h"
#include "host/kernel_layout.h"
#include "pipeline/hit_budget.h"
#include "pipeline/pipeline.h"
#include "pipeline/stack_stage.h"
#include "pipeline/tally.h"
#include "session/session.h"
#include "target/own_loss.h"
#include "target/target_filter.h"
#include "target/task_event_cost.h"

namespace prof {

class BpfSource;
class PromptSource;

// Hears what a recording has to say as it goes, on the thread that starts or runs it.
class RecordingListener {
 public:
  virtual ~RecordingListener() = default;
  virtual void notice(const Notice& /*notice*/) {}
  // Of something that is lost, which even a quiet user is told.
  virtual void loss(const Notice& /*notice*/) {}
};

// One thread at a time uses it, except where a function says otherwise.
class Supervisor : private Pipeline::Stages {
 public:
  enum class Past {
    Kept,      // all that was sampled is named at the end
    Forgotten  // what the sink no longer needs is swept away, so memory stays flat
  };

  enum class Effort {
    Full,
    Least  // names are of functions only, and mappings are read in batches
  };

  // `session` and `listener` must outlive it. It tells the notices of the session's setting up.
  Supervisor(Session& session, const Roots& roots, Past past, RecordingListener& listener,
             Effort effort = Effort::Full);
  ~Supervisor() override;

  // Starts the lanes, then the run. The sink lives as long as the supervisor.
  Status start(std::unique_ptr<RecordingSink> sink);
  // Waits for the end, finishes the sink, and ends the command. After a failure the command runs on.
  Result<RunOutcome> run();

  // From any thread: ends the loop's wait.
  void wake() const;
  // From any thread. Image ids stay valid while this is held.
  std::unique_lock<std::mutex> hold_off_sweeps() { return std::unique_lock(sweep_mutex_); }

  // Tells them, and adds them to the metadata.
  void warn(std::span<const Notice> notices);
  // For a result that is given before the end: the closing notices as they would be now. Empty once the metadata has
  // them.
  std::vector<Notice> shortfalls() const;
  // Likewise, puts in the metadata how much of the loss so far was the target's.
  void reckon_own_loss();
  // With the target's own losses, as last reckoned.
  Totals totals() const;

  Session& session() { return session_; }
  Tracker& tracker() { return tracker_; }
  RecordingListener& listener() { return listener_; }

 private:
  std::unique_ptr<RecordConsumer> make_stages(RingFamily family) override;
  Status finish_round() override;
  Status start_upkeep();
  void keep_up(const std::stop_token& stop);
  Status watch();
  void follow_machine(std::span<const Notice> notices);
  Status drain();
  void close_accounts(Closing& closing);

  Session& session_;
  const Roots roots_;
  const Past past_;
  const Effort effort_;
  RecordingListener& listener_;
  const Fd wake_;
  Tally tally_{session_.opened};
  CopySize copy_size_{session_.events};
  HitBudget hit_budget_{session_.events, session_.metadata.events};
  std::optional<TargetFilter> filter_;
  std::optional<OwnLoss> own_loss_;
  u64 reckoned_loss_ = 0;
  std::optional<TaskEventCost> task_cost_;
  Tracker tracker_;
  const std::shared_ptr<BpfSource> bpf_;  // null if BPF is not to be had
  std::shared_ptr<PromptSource> prompt_;
  StackStages stacks_;
  std::vector<KernelModule> modules_;
  std::deque<Notice> cpu_notices_;  // those that are in the metadata
  Status modules_stored_;
  bool closed_ = false;
  std::mutex sweep_mutex_;  // taken before any of the tracker's

  // Last, so that the threads end before the sink does, and the sink before what it uses.
  std::unique_ptr<RecordingSink> sink_;
  std::unique_ptr<Pipeline> pipeline_;
  std::jthread upkeep_;
};

}  // namespace prof
