// One run of a measurement: launching its command, starting its events on time, and knowing when it is over.
#pragma once

#include <poll.h>
#include <sys/resource.h>

#include <functional>
#include <memory>

#include "events/event_set.h"

namespace prof {

struct RunOptions {
  std::optional<u64> duration_ns;  // counted from when the events start
  u64 delay_ns = 0;
  bool start_disabled = false;    // -D -1: the control channel enables the events
  std::string control;            // as for ControlChannel; empty for none
  bool stdout_to_stderr = false;  // for the command
  bool catch_sigusr2 = false;
  // For what cannot wait until the run is over: a command that is slow to exit.
  std::function<void(const Notice&)> tell = [](const Notice& /*notice*/) {};

  bool delayed() const { return delay_ns != 0 || start_disabled; }
};

struct RunOutcome {
  // The command's, or 128+N after signal N. 0 without a command, and when prof ended it because --duration was over
  // or the attached tasks had gone.
  int exit_status = 0;
  std::optional<int> interrupted_by;  // SIGINT, SIGQUIT, SIGTERM or SIGHUP, sent to prof
  std::optional<rusage> usage;        // of the command and the children that it waited for
  u64 measured_ns = 0;                // from the events' start to the run's end
};

// What measures beside a run's events, starts and stops with them, and needs attention meanwhile.
class RunCompanion {
 public:
  virtual ~RunCompanion() = default;
  virtual void turn(bool on) = 0;
  // keep_up() is due when this is ready, and at the time that it last gave.
  virtual pollfd polled() const = 0;
  virtual Result<u64> keep_up() = 0;
  // Leaves nothing in the target.
  virtual void finish() = 0;
  virtual std::vector<Notice> take_notices() = 0;
};

class Run {
 public:
  // Call before any thread is started: it blocks the signals that end a run, and forks the command, which waits.
  // The signals stay blocked afterwards, so one that comes between two runs ends the second before its command runs.
  // A command that cannot be found or executed fails here where that can be told, with exit status 127 or 126.
  static Result<Run> prepare(const TargetRequest& target, const RunOptions& options, const Roots& roots);
  Run(Run&& other) noexcept;
  // A command that was never released is removed without having run. Without finish(), one that is running is waited
  // for here, so declare a Run before the events and files of its measurement, which are then released first.
  ~Run();

  std::optional<int> workload_pid() const;
  std::string workload_path() const;
  // Whether the command has run to its own end: prof was not interrupted, and no signal killed it.
  bool command_finished();

  // Starts `events` (unless delayed) and lets the command exec. Fails with 127 or 126 if it cannot.
  // `events` must stay in place until finish().
  Status start(EventSet& events);
  // When the events started, on the monotonic clock; none until the delay is over.
  std::optional<u64> started_ns() const;

  // The run keeps its events going while CPUs and cgroups come and go. `looked` is called, from start(), wait() and
  // finish(), each time that those or modules may have changed, with what the measurement lacks as a result.
  void watch_machine(std::function<void(std::span<const Notice>)> looked);
  // Before start(): tells of this cgroup too, which is measured without events of its own.
  void watch_cgroup(const Cgroup& cgroup);
  // For a caller that needs the last of those notices before finish().
  void look_at_machine();

  // Before start(). Its notices go to watch_machine's `looked`. It must stay in place until it has been finished, which
  // finish() and abandon() do for a caller that has not.
  void accompany(RunCompanion& companion);
  void finish_companion();

  // What the control channel's "snapshot" does, from wait(), before it is acknowledged.
  void on_snapshot(std::function<Status()> take);

  enum class Wake {
    Ended,  // and so for every later call
    Deadline,
    Started,  // the delay is over, and the events have been enabled
    Ready,    // one of `others` has revents
    Sigusr2
  };
  // `deadline_ns` is on the monotonic clock.
  Result<Wake> wait(std::optional<u64> deadline_ns, std::span<pollfd> others = {});

  // Stops the events, ends the command if it is still running, and reaps it. Attached tasks are never signalled.
  RunOutcome finish();
  // In place of finish(), when prof has failed. That is no reason to end the command, so the destructor tells of
  // `error` and waits until the run ends by itself, or has lasted `longest_ns`. Gives `error` back.
  Failure abandon(Error error, std::optional<u64> longest_ns = {});

 private:
  struct State;
  explicit Run(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace prof
