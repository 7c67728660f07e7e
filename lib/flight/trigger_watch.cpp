#include "flight/trigger_watch.h"

#include "base/units.h"

namespace prof {

Result<TriggerWatch> TriggerWatch::open(Session& session, const FlightOptions& flight, clockid_t clock,
                                        const Roots& roots, RecordingListener& listener) {
  Triggers triggers = PROF_TRY(Triggers::open(flight.triggers, session.cgroups, clock, session.kernel, roots));
  std::ranges::move(triggers.take_notices(), std::back_inserter(session.metadata.notices));
  return TriggerWatch(std::move(triggers), session.run, flight, clock, listener);
}

Status TriggerWatch::before_wait(Wait& wait, bool busy, std::string_view purpose) {
  wait.until(triggers_.follow_machine());
  // With -D, nothing is armed until there is something to capture.
  if (!armed_ && !busy && run_.started_ns()) {
    if (fired_ns_ && monotonic_ns() < *fired_ns_ + flight_.cooldown_ns) {
      wait.until(*fired_ns_ + flight_.cooldown_ns);
    } else {
      PROF_TRY(triggers_.arm());
      armed_ = true;
      if (!fired_ns_) listener_.notice({fmt::format("armed, {}", purpose)});
    }
  }
  PROF_TRY(triggers_.check_any_left());
  for (const Notice& notice : triggers_.take_notices()) listener_.loss(notice);
  first_polled_ = wait.polled.size();
  std::ranges::copy(triggers_.descriptors(), std::back_inserter(wait.polled));
  polled_count_ = wait.polled.size() - first_polled_;
  return {};
}

std::optional<Firing> TriggerWatch::after_wait(Wait& wait) {
  if (!armed_) return std::nullopt;
  const std::span<pollfd> sources = std::span(wait.polled).subspan(first_polled_, polled_count_);
  std::optional<Firing> firing = check(sources);
  if (!firing && wait.signalled && wants_sigusr2(flight_.triggers)) firing = triggers_.signalled();
  // What ended the run may be what a trigger was waiting for.
  if (!firing && wait.is_last && ::poll(sources.data(), sources.size(), 0) > 0) firing = check(sources);
  if (!firing) return std::nullopt;
  disarm();
  const u64 now_ns = clock_ns(clock_);
  fired_ns_ = monotonic_ns() - (now_ns - std::min(now_ns, firing->time_ns));
  return firing;
}

std::optional<Firing> TriggerWatch::check(std::span<const pollfd> sources) {
  const bool ready = std::ranges::any_of(sources, [](const pollfd& source) { return source.revents != 0; });
  return ready ? triggers_.check(sources) : std::nullopt;
}

void TriggerWatch::disarm() {
  triggers_.disarm();
  armed_ = false;
}

}  // namespace prof
