// The conditions that make a flight recorder write a capture.
#pragma once

#include <poll.h>

#include <ctime>
#include <memory>

#include "events/kernel.h"
#include "host/cgroups.h"
#include "perfdata/episode.h"

namespace prof {

// One --trigger, with the --trigger-filter that follows it.
struct TriggerRequest {
  std::string text;
  std::string filter;
};

// Only its syntax, which needs nothing from the machine. A mistake is bad usage.
Status check_trigger(const TriggerRequest& request);
bool wants_sigusr2(std::span<const TriggerRequest> requests);

// "oom fired: oom:mark_victim in dd (pid 71) on CPU 2"
std::string describe_firing(const Firing& fired);

// One thread uses it. Its descriptors are all that it has in the kernel.
class Triggers {
 public:
  // They start disarmed. `cgroups` are those of -G; none means the whole machine. A missing source gives a notice,
  // and none at all an error. `kernel` must outlive it.
  static Result<Triggers> open(std::span<const TriggerRequest> requests, std::span<const Cgroup> cgroups,
                               clockid_t clock, Kernel& kernel, const Roots& roots);
  Triggers(Triggers&& other) noexcept;
  ~Triggers();

  // Those that have come up since the last call.
  std::vector<Notice> take_notices();

  // Whatever happened while they were disarmed is forgotten. Fails when no source is left.
  Status arm();
  // Fails once they are armed and the last source has gone. One that waits for its cgroup has not.
  Status check_any_left();
  // The kernel then does no work for them.
  void disarm();

  // Follows CPUs that go offline and come back, and cgroups that are removed and made again. Gives the time, on the
  // monotonic clock, at which to call it next; an earlier call does nothing.
  u64 follow_machine();

  // To poll; none while disarmed.
  std::vector<pollfd> descriptors() const;
  // After a poll in which one of those was ready. The earliest hit, if there was a real one.
  std::optional<Firing> check(std::span<const pollfd> polled);
  // For a SIGUSR2 that has just arrived.
  Firing signalled() const;

 private:
  struct State;
  explicit Triggers(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace prof
