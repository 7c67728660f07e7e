// Triggers in a supervisor's loop, on its thread: they are armed, fire, cool down, and are armed again.
#pragma once

#include "capture/supervisor.h"
#include "flight/flight_options.h"

namespace prof {

class TriggerWatch {
 public:
  // What it finds missing joins the session's notices. The references must outlive it.
  static Result<TriggerWatch> open(Session& session, const FlightOptions& flight, clockid_t clock, const Roots& roots,
                                   RecordingListener& listener);

  // Arms them if the cooldown is over, unless the caller is `busy`. `purpose` is told the first time.
  Status before_wait(Wait& wait, bool busy, std::string_view purpose);
  // A firing disarms them.
  std::optional<Firing> after_wait(Wait& wait);
  void disarm();
  // Of the last firing, on the monotonic clock.
  u64 fired_ns() const { return fired_ns_.value_or(0); }

 private:
  TriggerWatch(Triggers triggers, const Run& run, const FlightOptions& flight, clockid_t clock,
               RecordingListener& listener)
      : triggers_(std::move(triggers)), run_(run), flight_(flight), clock_(clock), listener_(listener) {}
  std::optional<Firing> check(std::span<const pollfd> sources);

  Triggers triggers_;
  const Run& run_;
  const FlightOptions& flight_;
  const clockid_t clock_;
  RecordingListener& listener_;
  bool armed_ = false;
  std::optional<u64> fired_ns_;
  size_t first_polled_ = 0;  // where its descriptors are in this turn's Wait
  size_t polled_count_ = 0;
};

}  // namespace prof
