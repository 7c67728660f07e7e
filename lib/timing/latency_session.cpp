#include "timing/latency_session.h"

#include <algorithm>

#include "base/units.h"
#include "sites/target_files.h"
#include "timing/call_cost.h"

namespace prof {
namespace {

constexpr size_t kMostTimedFunctions = 1000;

bool is_same_place(const Site& one, const Site& other) {
  return one.offset == other.offset && one.file->inode == other.file->inode && one.file->device == other.file->device;
}

Result<Spans> find_spans(const LatencyOptions& options, TargetFiles& files) {
  Spans spans{.system_calls = options.system_calls};
  for (const std::string& request : options.functions) {
    for (FunctionSites& found : PROF_TRY(files.find_functions(request, TargetFiles::Need::EntriesAndExits))) {
      const auto is_found = [&](const FunctionSites& known) {
        return known.name == found.name && std::ranges::equal(known.bodies, found.bodies, is_same_place,
                                                              &FunctionBody::entry, &FunctionBody::entry);
      };
      if (std::ranges::none_of(spans.functions, is_found)) spans.functions.push_back(std::move(found));
      if (spans.functions.size() <= kMostTimedFunctions) continue;
      return fail_usage(
          fmt::format("with '{}' there are more than {} functions to time", request, format_count(kMostTimedFunctions)),
          "narrow the pattern; 'prof record' shows which functions are worth timing");
    }
  }
  for (const auto& [start, end] : options.probe_pairs) {
    ProbePair pair{PROF_TRY(files.find_static_probe(start)), PROF_TRY(files.find_static_probe(end))};
    if (std::ranges::find_first_of(pair.start.sites, pair.end.sites, is_same_place) != pair.start.sites.end())
      return fail_usage(fmt::format("'{}' and '{}' are the same probe", start, end), "--usdt takes two different ones");
    spans.probe_pairs.push_back(std::move(pair));
  }
  return spans;
}

// The cost of a function with several bodies is that of the dearest.
std::vector<CallCost> costs_by_span(std::span<const std::vector<ProbeStyle>> styles, const CallCosts& costs) {
  std::vector<CallCost> by_span;
  for (const std::vector<ProbeStyle>& of_span : styles) {
    CallCost& dearest = by_span.emplace_back();
    for (const ProbeStyle style : of_span)
      dearest = std::ranges::max(dearest, costs.at(style), {}, &CallCost::whole_ns);
  }
  return by_span;
}

Result<LatencyResult> time_until_end(Run& run, LatencySession& session, const Measurement& measurement) {
  const auto tell_notices = [&] {
    for (const Notice& notice : session.take_notices()) measurement.run.tell(notice);
  };
  for (;;) {
    const u64 due_ns = PROF_TRY(session.keep_up());
    tell_notices();
    if (session.stopped_for_cost() && measurement.target.command.empty()) break;
    pollfd polled = session.polled();
    const Run::Wake wake = PROF_TRY(run.wait(due_ns, {&polled, 1}));
    if (wake == Run::Wake::Ended) break;
    if (wake == Run::Wake::Started) PROF_TRY(session.turn(true));
  }
  Result<LatencyResult> result = session.finish();
  tell_notices();
  return result;
}

}  // namespace

Result<std::unique_ptr<LatencySession>> LatencySession::open(const LatencyOptions& options, const Target& target,
                                                             std::span<const Cgroup> cgroups, Kernel& kernel,
                                                             const Roots& roots, const CallOutput& output) {
  std::unique_ptr<LatencySession> session(new LatencySession);
  if (options.system_calls) PROF_TRY(route_system_calls(*options.system_calls, 0));
  Spans spans{.system_calls = options.system_calls};
  if (!options.functions.empty() || !options.probe_pairs.empty()) {
    TargetFiles files(options.measurement.target, target, cgroups, roots);
    spans = PROF_TRY(find_spans(options, files));
    session->notices_ = files.take_notices();
  }

  // A call that began on a chosen CPU may end on any.
  Target anywhere = target;
  anywhere.cpus = target.online;
  session->hooks_ = PROF_TRY(Hooks::open(anywhere, cgroups, kernel, roots));

  const std::vector<std::vector<ProbeStyle>> styles = probe_styles(spans, output);
  std::set<ProbeStyle> used;
  for (const std::vector<ProbeStyle>& of_span : styles) used.insert(of_span.begin(), of_span.end());
  MeasuredCosts measured = PROF_TRY(measure_call_costs(used, kernel, roots));
  session->own_probes_removal_ = std::move(measured.removal);
  CallTimer::Options timing{output, std::move(measured.costs)};
  if (target.cpus != target.online) timing.cpus = target.cpus;
  session->costs_ = costs_by_span(styles, timing.costs);
  session->timer_ = PROF_TRY(CallTimer::create(std::move(spans), std::move(timing)));
  session->max_overhead_percent_ = options.measurement.max_overhead_percent.value_or(kDefaultMaxOverheadPercent);
  session->target_cpu_ns_ = target_cpu_clock(target, cgroups, roots);
  // A probe costs nearly as much while the hooks are off.
  if (!options.measurement.run.delayed()) {
    PROF_TRY(session->timer_->attach(*session->hooks_));
    session->is_attached_ = true;
  }
  return session;
}

Status LatencySession::turn(bool on) {
  if (stopped_ns_ || (on && started_ns_)) return {};
  if (on && !std::exchange(is_attached_, true)) PROF_TRY(timer_->attach(*hooks_));
  hooks_->turn(on);
  const u64 now_ns = monotonic_ns();
  (on ? started_ns_ : stopped_ns_) = now_ns;
  if (!on) return {};
  guard_.emplace(max_overhead_percent_, now_ns, target_cpu_ns_);
  check_at_ns_ = now_ns + CostGuard::kIntervalNs;
  return {};
}

Status LatencySession::guard_cost(u64 now_ns) {
  std::vector<u64> cost_ns = PROF_TRY(timer_->read_costs());
  const std::vector<Hooks::Hits> hits = hooks_->hits();
  for (size_t cpu = 0; cpu < std::min(hits.size(), cost_ns.size()); ++cpu) cost_ns[cpu] += hits[cpu].cost_ns;
  const std::optional<double> percent = guard_->check(now_ns, cost_ns);
  if (!percent) return {};
  PROF_TRY(turn(false));
  hooks_->remove();
  stopped_for_cost_ = true;
  notices_.push_back(
      {fmt::format("timing was stopped after {:.1f} s, because the probes took {:.0f}% of the target's time",
                   static_cast<double>(now_ns - *started_ns_) / kNsPerSecond, *percent),
       fmt::format("the target runs on without them, and the results cover only that time\n"
                   "time something that is called less often, or allow more than {}% with --max-overhead",
                   max_overhead_percent_)});
  return {};
}

Result<u64> LatencySession::keep_up() {
  constexpr u64 kNotDue = ~u64{0};
  if (stopped_ns_) return kNotDue;
  const u64 hooks_due_ns = PROF_TRY(hooks_->keep_up());
  if (!started_ns_) return hooks_due_ns;
  if (const u64 now_ns = monotonic_ns(); now_ns >= check_at_ns_) {
    check_at_ns_ = now_ns + CostGuard::kIntervalNs;
    PROF_TRY(guard_cost(now_ns));
    PROF_TRY(timer_->sweep());
  }
  return std::min(hooks_due_ns, check_at_ns_);
}

std::vector<Notice> LatencySession::take_notices() {
  for (Notice& notice : hooks_->take_notices()) notices_.push_back(std::move(notice));
  return std::exchange(notices_, {});
}

void LatencySession::explain(const LatencyResult& result) {
  if (result.lost != 0) {
    notices_.push_back({fmt::format("{} could not be timed", count_of(result.lost, "call")),
                        fmt::format("prof has room for {} open calls, and as many threads",
                                    format_count(CallTimer::Options().capacity))});
  }
  const auto is_blind = [](const FunctionBody& body) { return !body.blind_exits.empty() && !body.bears_return_probe; };
  for (size_t span = 0; span < spans().functions.size(); ++span) {
    const FunctionSites& function = spans().functions[span];
    if (result.rows[span].times.unfinished == 0 || std::ranges::none_of(function.bodies, is_blind)) continue;
    notices_.push_back(
        {fmt::format("{} can end by jumping to other code, and such calls count as unfinished", function.name),
         "following them could crash the target; time its caller, or the function that it jumps to"});
  }
}

Result<LatencyResult> LatencySession::finish() {
  if (!stopped_ns_) PROF_TRY(hooks_->keep_up());
  PROF_TRY(turn(false));
  hooks_->remove();
  Timings timings = PROF_TRY(timer_->read());
  LatencyResult result{.lost = timings.lost,
                       .unsent = timings.unsent,
                       .late_processes = hooks_->late_processes(),
                       .stopped_for_cost = stopped_for_cost_,
                       .measured_ns = *stopped_ns_ - started_ns_.value_or(*stopped_ns_)};
  for (size_t span = 0; span < timings.spans.size(); ++span) {
    SpanTimes& times = timings.spans[span];
    const bool was_named = times.span.kind != SpanKind::SystemCall || !spans().system_calls->empty();
    if (was_named || times.calls + times.unfinished + times.lost != 0)
      result.rows.push_back({std::move(times), costs_[std::min(span, costs_.size() - 1)]});
  }
  const auto system_calls = std::span(result.rows).subspan(spans().functions.size() + spans().probe_pairs.size());
  std::ranges::stable_sort(system_calls, std::greater(), [](const auto& row) { return row.times.total_ns; });
  explain(result);
  return result;
}

Result<std::vector<Cgroup>> cgroups_to_time(const Measurement& measurement, const Roots& roots) {
  const PairedEvents paired = PROF_TRY(pair_with_cgroups(std::vector<EventSpec>(1), false, measurement.cgroups, roots));
  for (const Notice& notice : paired.notices) measurement.run.tell(notice);
  std::vector<Cgroup> cgroups;
  for (const EventSpec& spec : paired.specs) {
    if (!spec.cgroup) return std::vector<Cgroup>();  // an empty name stands for the whole machine
    cgroups.push_back(*spec.cgroup);
  }
  return cgroups;
}

Result<LatencyOutcome> measure_latency(const LatencyOptions& options, Kernel& kernel, const Roots& roots) {
  const Measurement& measurement = options.measurement;
  const std::vector<Cgroup> cgroups = PROF_TRY(cgroups_to_time(measurement, roots));
  Run run = PROF_TRY(Run::prepare(measurement.target, measurement.run, roots));
  const Target target = PROF_TRY(resolve_target(measurement.target, run.workload_pid(), roots));
  for (const Notice& notice : target.notices) measurement.run.tell(notice);
  EventSet no_events(kernel, {}, {}, {});
  const auto session = PROF_TRY(LatencySession::open(options, target, cgroups, kernel, roots));
  if (!measurement.run.delayed()) PROF_TRY(session->turn(true));
  PROF_TRY(run.start(no_events));
  if (measurement.target.command.empty() && !measurement.run.duration_ns)
    measurement.run.tell({"timing calls; press Ctrl-C to stop"});
  Result<LatencyResult> result = time_until_end(run, *session, measurement);
  if (!result) return run.abandon(result.error());
  return LatencyOutcome{std::move(*result), run.finish().exit_status};
}

}  // namespace prof
