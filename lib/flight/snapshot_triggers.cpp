#include "flight/snapshot_triggers.h"

#include "base/units.h"
#include "capture/session.h"

namespace prof {
namespace {

class SnapshotTriggers : public SnapshotCue {
 public:
  SnapshotTriggers(Triggers triggers, const FlightOptions& flight, const RecordObserver& observer)
      : triggers_(std::move(triggers)), flight_(flight), observer_(observer) {}

  Result<u64> prepare(std::vector<pollfd>& polled) override {
    const u64 now_ns = monotonic_ns();
    const u64 follow_at_ns = triggers_.follow_machine();
    if (!armed_ && now_ns >= arm_at_ns_) {
      PROF_TRY(triggers_.arm());
      armed_ = true;
      if (firings_ == 0) observer_.notice({"armed, to take snapshots of the trace"});
    }
    PROF_TRY(triggers_.check_any_left());
    for (const Notice& notice : triggers_.take_notices()) observer_.notice(notice);
    for (const pollfd& source : triggers_.descriptors()) polled.push_back(source);
    return armed_ ? follow_at_ns : std::min(follow_at_ns, arm_at_ns_);
  }

  std::optional<std::string> check(std::span<const pollfd> polled, bool signalled) override {
    if (!armed_) return std::nullopt;
    std::optional<Firing> firing;
    if (std::ranges::any_of(polled, [](const pollfd& source) { return source.revents != 0; }))
      firing = triggers_.check(polled);
    if (!firing && signalled && wants_sigusr2(flight_.triggers)) firing = triggers_.signalled();
    if (!firing) return std::nullopt;
    armed_ = false;
    triggers_.disarm();
    arm_at_ns_ = monotonic_ns() + flight_.cooldown_ns;
    ++firings_;
    return describe_firing(*firing);
  }

  bool is_spent() const override { return firings_ == flight_.max_captures; }

 private:
  Triggers triggers_;
  const FlightOptions& flight_;
  const RecordObserver& observer_;
  bool armed_ = false;
  u64 arm_at_ns_ = 0;
  u64 firings_ = 0;
};

}  // namespace

Result<RecordOutcome> record_triggered_snapshots(RecordOptions options, const FlightOptions& flight, Kernel& kernel,
                                                 const Roots& roots, const RecordObserver& observer) {
  options.sampling.snapshot = true;
  const std::unique_ptr<Session> session = PROF_TRY(open_session(options, kernel, roots));
  SnapshotTriggers triggers(PROF_TRY(Triggers::open(flight.triggers, session->cgroups, CLOCK_MONOTONIC, kernel, roots)),
                            flight, observer);
  return record(*session, options, roots, observer, &triggers);
}

}  // namespace prof
