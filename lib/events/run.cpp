#include "events/run.h"

#include <unistd.h>

#include <algorithm>

#include "base/units.h"
#include "events/cgroup_follower.h"
#include "events/control.h"
#include "events/cpu_follower.h"
#include "events/signals.h"
#include "events/task_watch.h"
#include "events/workload.h"
#include "host/machine_watch.h"

namespace prof {
namespace {

constexpr u64 kNever = ~u64{0};
constexpr u64 kTaskCheckIntervalNs = 50 * kNsPerMs;
// A command that has been told to end is waited for quietly, then with a notice, and then killed.
constexpr u64 kQuietWaitNs = kNsPerSecond;
constexpr u64 kGraceNs = 10 * kNsPerSecond;
// timeout(1) and others signal a process and then its group, which is one request and not two.
constexpr u64 kEchoNs = 250 * kNsPerMs;
constexpr u64 kFirstConfirmationNs = 200'000;
constexpr u64 kLastConfirmationNs = 200 * kNsPerMs;

Status poll_until(std::span<pollfd> descriptors, u64 deadline_ns) {
  const u64 left_ns = deadline_ns - std::min(deadline_ns, monotonic_ns());
  const timespec left{static_cast<time_t>(left_ns / kNsPerSecond), static_cast<long>(left_ns % kNsPerSecond)};
  if (::ppoll(descriptors.data(), descriptors.size(), deadline_ns == kNever ? nullptr : &left, nullptr) < 0 &&
      errno != EINTR) {
    return fail_errno(errno, "cannot wait for events");
  }
  return {};
}

}  // namespace

struct Run::State {
  RunOptions options;
  SignalQueue signals;
  CpuFollower cpus;
  CgroupFollower cgroups;
  MachineWatch machine;
  std::function<void(std::span<const Notice>)> looked;
  std::function<Status()> snapshot;
  std::optional<Workload> workload;
  std::optional<TaskWatch> tasks;
  std::optional<ControlChannel> control;
  EventSet* events = nullptr;  // null once nothing is measured
  RunCompanion* companion = nullptr;
  u64 companion_due_ns = kNever;
  Error failure{"prof has failed"};
  bool finished = false;

  u64 enable_at_ns = kNever;
  u64 end_at_ns = kNever;
  u64 check_tasks_at_ns = kNever;
  std::optional<u64> started_ns;
  u64 confirm_at_ns = kNever;
  u64 confirmation_gap_ns = 0;
  bool wanted_on = false;
  bool ended = false;
  bool sigusr2_pending = false;
  std::optional<ReceivedSignal> interruption;
  u64 interrupted_ns = 0;
  bool interrupted_again = false;
  std::vector<pollfd> polled;

  void mark_started() {
    started_ns = monotonic_ns();
    enable_at_ns = kNever;
    if (options.duration_ns) end_at_ns = *started_ns + *options.duration_ns;
  }

  // A task that forks while its events are being switched can give the child the old state (inherit_event reads it
  // before the child is on the list). The kernel may then swap the two's contexts, and every later child gets the old
  // state too. So a switch is made again a few times, at growing intervals.
  void switched(bool on) {
    wanted_on = on;
    confirmation_gap_ns = kFirstConfirmationNs;
    confirm_at_ns = monotonic_ns() + confirmation_gap_ns;
  }

  Status switch_events(bool on) {
    if (events == nullptr) return {};
    if (companion != nullptr) companion->turn(on);
    return on ? events->enable() : events->disable();
  }

  void hear_companion() {
    const std::vector<Notice> notices = companion->take_notices();
    if (looked && !notices.empty()) looked(notices);
  }

  Status confirm() {
    confirmation_gap_ns *= 4;
    confirm_at_ns = confirmation_gap_ns > kLastConfirmationNs ? kNever : monotonic_ns() + confirmation_gap_ns;
    if (events != nullptr) PROF_TRY(events->start_tracking());
    return switch_events(wanted_on);
  }

  void take_signals() {
    while (const std::optional<ReceivedSignal> signal = signals.next()) {
      if (signal->number == SIGUSR2) {
        sigusr2_pending = true;
      } else if (signal->number == SIGCHLD) {
        if (workload && workload->check_exit()) ended = true;
      } else if (!interruption) {
        interruption = signal;
        interrupted_ns = monotonic_ns();
        ended = true;
      } else if (monotonic_ns() - interrupted_ns > kEchoNs) {
        interrupted_again = true;
      }
    }
  }

  Status obey(std::string_view command) {
    if (command == "enable" || command == "disable") switched(command == "enable");
    if (command == "enable") {
      if (!started_ns) mark_started();
      return switch_events(true);
    }
    if (command == "disable") return switch_events(false);
    if (command == "stop") {
      ended = true;
      return switch_events(false);
    }
    if (command == "snapshot" && snapshot) return events != nullptr ? snapshot() : Status();
    if (command != "ping") {
      options.tell({fmt::format("the control command '{}' was not carried out", command),
                    "the commands are enable, disable, ping and stop, and with --snapshot also snapshot"});
    }
    return {};
  }

  void look_at_machine() {
    if (events == nullptr) return;
    std::vector<Notice> notices = cpus.follow(*events);
    for (Notice& notice : cgroups.follow(*events)) notices.push_back(std::move(notice));
    if (looked) looked(notices);
  }

  void look_at_cgroups() {
    if (events == nullptr) return;
    const std::vector<Notice> notices = cgroups.follow(*events);
    if (looked && !notices.empty()) looked(notices);
  }

  void check_tasks() {
    if (!tasks) return;
    if (tasks->all_gone()) ended = true;
    check_tasks_at_ns = tasks->fd() < 0 ? monotonic_ns() + kTaskCheckIntervalNs : kNever;
  }

  // True when it has exited; false at the deadline, or on a repeated signal if it is `impatient`.
  bool await_exit(Workload& command, u64 deadline_ns, bool impatient) {
    while (!command.check_exit()) {
      pollfd watched{signals.fd(), POLLIN, 0};
      if ((impatient && interrupted_again) || monotonic_ns() >= deadline_ns || !poll_until({&watched, 1}, deadline_ns))
        return false;
      take_signals();
    }
    return true;
  }

  void end_command(Workload& command) {
    const bool has_it = interruption && interruption->from_terminal && ::getpgid(command.pid()) == ::getpgrp();
    if (!has_it) command.send(interruption ? interruption->number : SIGTERM);
    command.send(SIGCONT);
    const u64 told_ns = monotonic_ns();
    if (!interruption) {
      // prof has asked once already, so the user's first signal is the second request.
      interruption = ReceivedSignal{SIGTERM};
      interrupted_ns = 0;
    }
    if (await_exit(command, told_ns + kQuietWaitNs, true)) return;
    if (!interrupted_again) {
      options.tell({fmt::format("waiting for '{}' (pid {}) to exit", command.name(), command.pid()),
                    fmt::format("it is killed after {} seconds, or at once on Ctrl-C or another signal",
                                kGraceNs / kNsPerSecond)});
      if (await_exit(command, told_ns + kGraceNs, true)) return;
    }
    const bool killed = command.send(SIGKILL) && await_exit(command, monotonic_ns() + kGraceNs, false);
    options.tell({fmt::format("'{}' (pid {}) did not exit, and {}", command.name(), command.pid(),
                              killed ? "was killed" : "could not be killed")});
  }
};

Run::Run(std::unique_ptr<State> state) : state_(std::move(state)) {}
Run::Run(Run&& other) noexcept = default;

Run::~Run() {
  if (!state_ || state_->finished || !state_->workload) return;
  State& run = *state_;
  Workload& command = *run.workload;
  if (command.is_held() || command.check_exit()) return;
  run.events = nullptr;
  run.companion = nullptr;
  run.companion_due_ns = kNever;
  if (!run.ended) {
    run.options.tell({run.failure.message,
                      fmt::format("nothing more is measured; '{}' (pid {}) runs on, and prof exits when it has ended",
                                  command.name(), command.pid())});
  }
  // The control channel is still answered, as the command itself may be waiting on it.
  while (!run.ended) {
    if (wait(std::nullopt)) continue;
    if (!run.control) return;
    run.control.reset();
  }
  if (!command.check_exit()) run.end_command(command);
}

Result<Run> Run::prepare(const TargetRequest& target, const RunOptions& options, const Roots& roots) {
  if (options.start_disabled && options.control.empty()) {
    return fail_usage("with -D -1 nothing would ever start the events",
                      "add --control, or give -D a delay in milliseconds");
  }
  std::optional<ControlChannel> control;
  if (!options.control.empty()) control = PROF_TRY(ControlChannel::open(options.control));
  auto state =
      std::make_unique<State>(State{options, PROF_TRY(SignalQueue::open(options.catch_sigusr2)), CpuFollower(roots)});
  state->control = std::move(control);
  if (!target.command.empty())
    state->workload.emplace(PROF_TRY(Workload::hold(target.command, options.stdout_to_stderr)));
  if (!target.pids.empty() || !target.tids.empty()) state->tasks.emplace(target, roots);
  return Run(std::move(state));
}

std::optional<int> Run::workload_pid() const {
  if (!state_->workload) return std::nullopt;
  return state_->workload->pid();
}

std::string Run::workload_path() const { return state_->workload ? state_->workload->path() : std::string(); }

bool Run::command_finished() {
  state_->take_signals();
  if (!state_->workload || state_->interruption) return false;
  const std::optional<Workload::Exit>& exit = state_->workload->check_exit();
  constexpr int kTimedOut = 124;  // what timeout(1) exits with when it has ended the real command
  return exit && exit->status <= 128 && exit->status != kTimedOut;
}

Status Run::start(EventSet& events) {
  State& run = *state_;
  run.events = &events;
  run.take_signals();
  if (run.ended) return {};
  run.check_tasks();
  run.look_at_cgroups();
  PROF_TRY(events.start_tracking());
  // Here and at the end, the clock is read before the first counter is switched. Each one then runs for about the
  // measured time, however many there are.
  if (run.options.delay_ns != 0) {
    run.enable_at_ns = monotonic_ns() + run.options.delay_ns;
  } else {
    run.mark_started();
  }
  if (!run.options.delayed()) PROF_TRY(events.start());
  if (!run.options.delayed() && run.companion != nullptr) run.companion->turn(true);
  if (run.tasks) run.switched(!run.options.delayed());
  return run.workload ? run.workload->release() : Status();
}

std::optional<u64> Run::started_ns() const { return state_->started_ns; }

void Run::watch_machine(std::function<void(std::span<const Notice>)> looked) { state_->looked = std::move(looked); }

void Run::watch_cgroup(const Cgroup& cgroup) { state_->cgroups.add(cgroup); }

void Run::accompany(RunCompanion& companion) {
  state_->companion = &companion;
  state_->companion_due_ns = 0;
}

void Run::finish_companion() {
  State& run = *state_;
  if (run.companion == nullptr) return;
  run.companion->finish();
  run.hear_companion();
  run.companion = nullptr;
  run.companion_due_ns = kNever;
}

void Run::on_snapshot(std::function<Status()> take) { state_->snapshot = std::move(take); }

Result<Run::Wake> Run::wait(std::optional<u64> deadline_ns, std::span<pollfd> others) {
  State& run = *state_;
  for (pollfd& other : others) other.revents = 0;
  // A poll takes away a perf descriptor's readiness, so whatever else is due is returned before one, not after.
  for (bool has_polled = false;; has_polled = true) {
    const u64 now_ns = monotonic_ns();
    if (now_ns >= run.end_at_ns) run.ended = true;
    if (std::exchange(run.sigusr2_pending, false)) return Wake::Sigusr2;
    if (run.ended) return Wake::Ended;
    if (std::any_of(others.begin(), others.end(), [](const pollfd& other) { return other.revents != 0; }))
      return Wake::Ready;
    if (now_ns >= run.enable_at_ns) {
      run.mark_started();
      PROF_TRY(run.switch_events(true));
      run.switched(true);
      return Wake::Started;
    }
    if (now_ns >= run.confirm_at_ns) PROF_TRY(run.confirm());
    if (has_polled && now_ns >= deadline_ns.value_or(kNever)) return Wake::Deadline;

    run.polled.assign({{run.signals.fd(), POLLIN, 0},
                       {run.tasks ? run.tasks->fd() : -1, POLLIN, 0},
                       {run.control ? run.control->fd() : -1, POLLIN, 0},
                       {run.machine.fd(), POLLIN, 0},
                       {run.cgroups.fd(), POLLIN, 0},
                       run.companion != nullptr ? run.companion->polled() : pollfd{-1, 0, 0}});
    run.polled.insert(run.polled.end(), others.begin(), others.end());
    PROF_TRY(poll_until(run.polled,
                        std::min({deadline_ns.value_or(kNever), run.enable_at_ns, run.end_at_ns, run.confirm_at_ns,
                                  run.check_tasks_at_ns, run.machine.next_look_ns(), run.companion_due_ns})));
    std::ranges::copy(std::span(run.polled).last(others.size()), others.begin());
    if (run.polled[5].revents != 0 || monotonic_ns() >= run.companion_due_ns) {
      run.companion_due_ns = PROF_TRY(run.companion->keep_up());
      run.hear_companion();
    }
    if (run.polled[4].revents != 0 && run.cgroups.heard_of_change()) run.look_at_cgroups();
    if (run.machine.look_is_due(run.polled[3].revents != 0)) run.look_at_machine();
    if (run.polled[0].revents != 0) run.take_signals();
    if (run.polled[1].revents != 0 || monotonic_ns() >= run.check_tasks_at_ns) run.check_tasks();
    if (run.polled[2].revents != 0)
      PROF_TRY(run.control->read([&](std::string_view command) { return run.obey(command); }));
  }
}

void Run::look_at_machine() { state_->look_at_machine(); }

RunOutcome Run::finish() {
  State& run = *state_;
  RunOutcome outcome;
  if (run.started_ns) outcome.measured_ns = monotonic_ns() - *run.started_ns;
  if (run.events != nullptr) run.events->stop();
  finish_companion();
  run.look_at_machine();
  run.events = nullptr;
  run.ended = run.finished = true;
  run.take_signals();
  if (run.interruption) outcome.interrupted_by = run.interruption->number;
  if (run.enable_at_ns != kNever)
    run.options.tell({"the run ended before the delay (-D) was over, so nothing was measured"});
  if (!run.workload) return outcome;

  Workload& command = *run.workload;
  const bool ended_by_prof = !command.check_exit() && !outcome.interrupted_by;
  if (!command.is_held() && !command.check_exit()) run.end_command(command);
  if (const std::optional<Workload::Exit>& exit = command.check_exit()) {
    outcome.exit_status = ended_by_prof ? 0 : exit->status;
    outcome.usage = exit->usage;
  } else if (outcome.interrupted_by) {
    outcome.exit_status = 128 + *outcome.interrupted_by;
  }
  return outcome;
}

Failure Run::abandon(Error error, std::optional<u64> longest_ns) {
  State& run = *state_;
  if (run.events != nullptr) run.events->stop();
  finish_companion();
  run.events = nullptr;
  run.failure = error;
  if (longest_ns) run.options.duration_ns = std::min(run.options.duration_ns.value_or(kNever), *longest_ns);
  if (run.started_ns && run.options.duration_ns) run.end_at_ns = *run.started_ns + *run.options.duration_ns;
  return fail(std::move(error));
}

}  // namespace prof
