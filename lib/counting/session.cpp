#include "counting/session.h"

#include <algorithm>

#include "base/units.h"
#include "counting/aggregation.h"
#include "counting/cgroup_watch.h"
#include "counting/hidden_counts.h"
#include "counting/idle_watch.h"
#include "counting/metrics.h"
#include "counting/probe_counts.h"
#include "counting/repeats.h"
#include "counting/stat_events.h"
#include "counting/tool_counts.h"
#include "events/opener.h"
#include "events/running_time.h"
#include "host/cgroup_id.h"
#include "host/cpu_time.h"
#include "host/pmu.h"
#include "host/processes.h"

namespace prof {
namespace {

Status check_options(const CountingOptions& options) {
  const Measurement& measurement = options.measurement;
  if (options.interval_limit && !options.interval_ns) return fail_usage("--interval-count needs -I");
  if (options.no_events &&
      (!measurement.events.empty() || !measurement.cgroups.empty() || options.detail > 0 || options.interval_ns)) {
    return fail_usage("-n counts no events, so it cannot go with -e, -d, -I or cgroups");
  }
  if (options.runs == 1) return {};
  if (options.interval_ns) return fail_usage("-r cannot go with -I");
  if (options.aggregation == Aggregation::Thread) return fail_usage("-r cannot go with --per-thread");
  if (measurement.target.command.empty() && !measurement.run.duration_ns) {
    return fail_usage("-r needs runs that end", "give a command or --duration");
  }
  return {};
}

Status check_aggregation(const CountingOptions& options, const Target& target) {
  const Measurement& measurement = options.measurement;
  if (options.aggregation == Aggregation::Thread) {
    if (target.kind == Target::Kind::Launched) return fail_usage("--per-thread needs -p, -t or -a");
    if (measurement.target.cpus || !measurement.cgroups.empty()) {
      return fail_usage("--per-thread follows threads wherever they run, so it cannot go with -C or cgroups");
    }
  } else if (options.aggregation != Aggregation::Global && target.kind != Target::Kind::CpuWide) {
    return fail_usage("-A, --per-core, --per-die and --per-socket need whole CPUs to be counted", "add -a or -C");
  }
  return {};
}

std::optional<Notice> explain_missing_pmu(std::span<const CountedEvent> events, const Roots& roots) {
  bool wanted = false;
  for (const CountedEvent& event : events) {
    const u32 type = event.spec.attr.type;
    if (type != PERF_TYPE_HARDWARE && type != PERF_TYPE_HW_CACHE && type != PERF_TYPE_RAW) continue;
    if (event.supported) return std::nullopt;
    wanted = true;
  }
  if (!wanted || !list_core_pmus(roots).empty()) return std::nullopt;
  return Notice{"this machine has no hardware counters (no PMU, as in many virtual machines)"};
}

// The open events of one run, and what they last read.
struct Counters {
  EventPlan plan;
  EventSet set;
  Aggregator aggregator;
  IdleWatch idle;
  std::vector<CountedEvent> events;
  bool every_thread = false;  // of the machine, of which only those that counted something are shown
  bool of_command = false;
  bool rusage_matches = false;  // the command's rusage covers the same tasks and time as the counters
  std::vector<Reading> last;
  std::unique_ptr<ProbeEvents> probes;
  std::optional<ProbeCounts> probe_counts;
};

class Session {
 public:
  Session(const CountingOptions& options, PairedEvents chosen, Kernel& kernel, const Roots& roots,
          CountingListener& listener)
      : options_(options),
        chosen_(std::move(chosen)),
        kernel_(kernel),
        roots_(roots),
        listener_(listener),
        cgroups_(chosen_.specs, roots) {}

  Result<int> count() {
    if (options_.runs != 1) return count_repeatedly();
    Finished run = PROF_TRY(run_once());
    if (run.period) PROF_TRY(publish(std::move(*run.period)));
    return run.outcome.exit_status;
  }

 private:
  struct Finished {
    RunOutcome outcome;
    std::optional<Period> period;  // the whole run, or what followed its last whole interval
  };

  Result<int> count_repeatedly() {
    RunAverager averager;
    int exit_status = 0;
    u64 failures = 0;
    while (options_.runs == 0 || averager.runs() < options_.runs) {
      if (averager.runs() > 0 && !find_cgroups_again()) break;
      const Result<Finished> run = run_once();
      // A run that was cut short would drag the mean down.
      if (averager.runs() > 0 && (!run || run->outcome.interrupted_by)) {
        if (run) break;
        PROF_TRY(publish(averager.mean()));
      }
      if (!run) return fail(run.error());
      PROF_TRY(averager.add(*run->period));
      if (run->outcome.exit_status != 0) {
        exit_status = run->outcome.exit_status;
        ++failures;
      }
      if (run->outcome.interrupted_by) break;
    }
    if (failures > 0) say({fmt::format("the command failed in {} of {}", failures, count_of(averager.runs(), "run"))});
    PROF_TRY(publish(averager.mean()));
    return exit_status;
  }

  // False if one of them is not there now.
  bool find_cgroups_again() {
    for (EventSpec& spec : chosen_.specs) {
      if (!spec.cgroup) continue;
      const std::optional<u64> id = cgroup_id_at(spec.cgroup->directory);
      if (!id) {
        say({fmt::format("cgroup '{}' is gone, so there are no more runs", spec.cgroup->name)});
        return false;
      }
      spec.cgroup->id = *id;
    }
    return true;
  }

  void begin_period(Counters& counters) {
    cgroups_.begin_period();
    counters.idle.mark(monotonic_ns());
  }

  Result<Finished> run_once() {
    const TargetRequest& request = options_.measurement.target;
    Run run = PROF_TRY(Run::prepare(request, options_.measurement.run, roots_));
    Counters counters = PROF_TRY(open_counters(request, run.workload_pid()));
    begin_period(counters);
    // Not through say(): a CPU that goes offline twice in one second does so in the same words.
    run.watch_machine([this](std::span<const Notice> notices) {
      for (const Notice& notice : notices) listener_.notice(notice);
    });
    if (counters.probes) run.accompany(*counters.probes);
    PROF_TRY(run.start(counters.set));
    const Result<Watched> watched = watch(run, counters);
    if (!watched) return run.abandon(watched.error(), length_of_intervals_ns());
    // Now, as the command may be slow to end.
    counters.idle.mark(monotonic_ns());
    Finished finished{run.finish()};

    const RunOutcome& outcome = finished.outcome;
    if (watched->limit_reached) return finished;
    const u64 end_ns = std::max(outcome.measured_ns, watched->published_ns);
    finished.period = PROF_TRY(end_period(counters, watched->published_ns, end_ns, outcome.usage));
    return finished;
  }

  // None unless --interval-count ends the run within centuries.
  std::optional<u64> length_of_intervals_ns() const {
    if (!options_.interval_limit || *options_.interval_limit > INT64_MAX / *options_.interval_ns) return std::nullopt;
    return *options_.interval_limit * *options_.interval_ns;
  }

  Result<Counters> open_counters(const TargetRequest& request, std::optional<int> workload_pid) {
    Target target = PROF_TRY(resolve_target(request, workload_pid, roots_));
    PROF_TRY(check_aggregation(options_, target));
    const bool every_thread = options_.aggregation == Aggregation::Thread && target.kind == Target::Kind::CpuWide;
    std::vector<EventSpec> specs = chosen_.specs;
    std::unique_ptr<ProbeEvents> probes =
        PROF_TRY(ProbeEvents::find(specs, options_.measurement, target, kernel_, roots_));
    if (every_thread) {
      target.kind = Target::Kind::Attached;
      target.threads = threads_of(list_processes(roots_), roots_);
    }
    const bool delayed = options_.measurement.run.delayed();
    EventPlan plan = PROF_TRY(plan_events(specs, target, {.delayed = delayed}));
    EventSet set = PROF_TRY(open_events(plan, kernel_, roots_));

    const std::vector<Reading> zeros = PROF_TRY(read_counters(set, plan));
    const bool needs_idle_time = target.kind == Target::Kind::CpuWide &&
                                 options_.interval_ns.value_or(kShortestIdlePeriodNs) >= kShortestIdlePeriodNs &&
                                 std::ranges::any_of(chosen_.specs, counts_idle_time);
    Counters counters{std::move(plan), std::move(set), Aggregator(options_.aggregation, zeros, roots_),
                      IdleWatch(needs_idle_time, roots_)};
    for (const OpenEvent& event : counters.set.events()) {
      // Metrics know an event by its generic number, even where it had to be opened by its PMU's own.
      const Attr& asked = specs[counters.events.size()].attr;
      Attr& attr =
          counters.events.emplace_back(CountedEvent{event.spec, event.supported, event.kernel_hidden}).spec.attr;
      attr.type = asked.type;
      attr.config = asked.config;
    }
    if (probes) {
      counters.probe_counts =
          PROF_TRY(ProbeCounts::attach(*probes, zeros, options_.aggregation == Aggregation::Thread));
      say_all(probes->take_notices());
    }
    counters.probes = std::move(probes);
    counters.every_thread = every_thread;
    counters.of_command = target.kind == Target::Kind::Launched;
    counters.rusage_matches = counters.of_command && target.inherit && !delayed && !options_.interval_ns &&
                              options_.measurement.run.control.empty();

    say_all(chosen_.notices);
    say_all(target.notices);
    say_all(counters.set.notices());
    if (const auto notice = explain_hidden_counts(counters.events, counters.rusage_matches)) say(*notice);
    if (const auto notice = explain_tool_counts(counters.events, counters.rusage_matches)) say(*notice);
    if (const auto notice = explain_missing_pmu(counters.events, roots_)) say(*notice);
    return counters;
  }

  struct Watched {
    bool limit_reached = false;
    u64 published_ns = 0;  // the end of the last interval
  };

  // Waits for the end of the run, and publishes its whole intervals.
  Result<Watched> watch(Run& run, Counters& counters) {
    if (!std::exchange(started_, true)) PROF_TRY(listener_.started());
    Watched watched;
    for (u64 intervals = 0; !watched.limit_reached;) {
      const std::optional<u64> start_ns = run.started_ns();
      std::optional<u64> deadline_ns;
      // Deadlines stay on the multiples of the interval, even after one has been missed.
      if (options_.interval_ns && start_ns) {
        deadline_ns = *start_ns + round_up(watched.published_ns + 1, *options_.interval_ns);
      }
      const Run::Wake wake = PROF_TRY(run.wait(deadline_ns));
      if (wake == Run::Wake::Ended) break;
      if (wake == Run::Wake::Started) {
        begin_period(counters);
      } else if (wake == Run::Wake::Deadline) {
        counters.idle.mark(monotonic_ns());
        const u64 end_ns = monotonic_ns() - *start_ns;
        PROF_TRY(publish(PROF_TRY(end_period(counters, watched.published_ns, end_ns, std::nullopt))));
        watched.published_ns = end_ns;
        watched.limit_reached = ++intervals == options_.interval_limit;
      }
    }
    return watched;
  }

  Result<Period> end_period(Counters& counters, u64 start_ns, u64 end_ns, const std::optional<rusage>& usage) {
    std::vector<Reading> now = PROF_TRY(read_counters(counters.set, counters.plan));
    Period period{.events = counters.events, .elapsed_ns = end_ns - start_ns};
    period.cgroups = cgroups_.end_period(counters.set);
    std::vector<Reading> gained = readings_since(now, counters.last);
    if (counters.probe_counts) PROF_TRY(counters.probe_counts->fill(gained));
    counters.idle.apply(period.events, gained, !options_.measurement.run.control.empty());
    period.rows = counters.aggregator.rows(period.events, gained);
    if (const auto notice = explain_starved_counts(period)) say(*notice);
    say_all(explain_evictions(counters.set));
    counters.last = std::move(now);
    if (usage && counters.of_command) period.command_times = {to_ns(usage->ru_utime), to_ns(usage->ru_stime)};
    std::optional<u64> context_switches;
    if (usage && counters.rusage_matches) context_switches = usage->ru_nvcsw + usage->ru_nivcsw;
    replace_hidden_counts(period, context_switches);
    fill_tool_counts(period, counters.rusage_matches);
    if (counters.every_thread) std::erase_if(period.rows, [](const Row& row) { return row.count.raw == 0; });
    if (options_.interval_ns) period.interval_end_ns = end_ns;
    return period;
  }

  Status publish(Period period) {
    derive_metrics(period);
    return listener_.period(period);
  }

  void say(const Notice& notice) {
    if (std::find(said_.begin(), said_.end(), notice) != said_.end()) return;
    said_.push_back(notice);
    listener_.notice(notice);
  }

  void say_all(std::span<const Notice> notices) {
    for (const Notice& notice : notices) say(notice);
  }

  const CountingOptions& options_;
  PairedEvents chosen_;
  Kernel& kernel_;
  const Roots& roots_;
  CountingListener& listener_;
  CgroupWatch cgroups_;
  std::vector<Notice> said_;
  bool started_ = false;
};

}  // namespace

Result<int> count_events(const CountingOptions& options, Kernel& kernel, const Roots& roots,
                         CountingListener& listener) {
  PROF_TRY(check_options(options));
  EventCatalog catalog(roots);
  PairedEvents chosen;
  if (!options.no_events) chosen = PROF_TRY(choose_stat_events(options.measurement, options.detail, catalog));
  return Session(options, std::move(chosen), kernel, roots, listener).count();
}

}  // namespace prof
