#include "flight/snapshot_triggers.h"

#include "flight/trigger_watch.h"

namespace prof {
namespace {

class SnapshotTriggers : public SnapshotCue {
 public:
  SnapshotTriggers(TriggerWatch triggers, const FlightOptions& flight)
      : triggers_(std::move(triggers)), flight_(flight) {}

  Status before_wait(Wait& wait) override {
    return triggers_.before_wait(wait, false, "to take snapshots of the trace");
  }

  std::optional<std::string> after_wait(Wait& wait) override {
    const std::optional<Firing> firing = triggers_.after_wait(wait);
    if (!firing) return std::nullopt;
    wait.is_last |= ++firings_ == flight_.max_captures;
    return describe_firing(*firing);
  }

 private:
  TriggerWatch triggers_;
  const FlightOptions& flight_;
  u64 firings_ = 0;
};

}  // namespace

Result<RecordOutcome> record_triggered_snapshots(RecordOptions options, const FlightOptions& flight, Kernel& kernel,
                                                 const Roots& roots, RecordListener& listener) {
  options.sampling.snapshot = true;
  const std::unique_ptr<Session> session = PROF_TRY(open_session(options, kernel, roots));
  SnapshotTriggers triggers(PROF_TRY(TriggerWatch::open(*session, flight, CLOCK_MONOTONIC, roots, listener)), flight);
  return record(*session, options, roots, listener, &triggers);
}

}  // namespace prof
