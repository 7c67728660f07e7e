#include "session/session.h"

#include "base/notice.h"
#include "events/ibs_rules.h"
#include "events/opener.h"
#include "records/timed_call.h"
#include "session/bpf_output.h"
#include "session/describe.h"
#include "session/probe_samples.h"
#include "session/trace_plan.h"
#include "session/wall_plan.h"

namespace prof {
namespace {

// With what is known only once its rings are mapped.
void complete_trace(PtTraceInfo& info, EventSet& events, Metadata& metadata) {
  for (RecordedEvent& event : metadata.events) {
    if (event.attr.type == info.pmu_type) event.attr = stored_trace_attr(event.attr, metadata.events.back().attr);
  }
  const auto ring = std::ranges::find(events.rings(), kTraceRings, &OpenRing::family);
  if (ring != events.rings().end()) info.clock = read_tsc_conversion(ring->ring.control());
  if (info.clock.valid) return;
  metadata.notices.push_back(make_notice(NoticeKind::TraceWithoutClock, {info.per_cpu}));
}

std::vector<Cgroup> cgroups_of(std::span<const EventSpec> specs) {
  std::vector<Cgroup> cgroups;
  for (const EventSpec& spec : specs) {
    if (!spec.cgroup) return {};
    if (std::ranges::count(cgroups, *spec.cgroup) == 0) cgroups.push_back(*spec.cgroup);
  }
  return cgroups;
}

void add_call_event(std::vector<EventSpec>& specs, const SamplingOptions& options) {
  if (!options.wall) specs.clear();
  for (EventSpec& spec : specs) spec.gate = options.wall_gate;
  specs.push_back(bpf_output_event(std::string(kTimedCallsEvent), specs.empty() ? 0 : specs.back().typed_position + 1));
}

// Opens the events in the way that harms the target least, of those that this user and this kernel allow.
class SessionOpener {
 public:
  SessionOpener(const RecordOptions& options, const Target& target, EventCatalog& catalog, Kernel& kernel)
      : options_(options), target_(target), catalog_(catalog), kernel_(kernel) {}

  Result<EventSet> open(const std::vector<EventSpec>& specs) {
    if (std::optional<EventSet> events = open_by_cpu(specs)) return std::move(*events);
    tracing = PROF_TRY(plan_tracing(specs, options_.sampling, target_, catalog_));
    return tracing.info ? open_plan(tracing.sampling, target_) : open_within_limit(tracing.sampling, target_);
  }

  TracePlan tracing;
  ByCpu by_cpu;
  bool rings_shrunk = false;

 private:
  Result<EventSet> open_plan(const SamplingPlan& sampling, const Target& target) {
    const EventPlan plan =
        PROF_TRY(plan_events(sampling.specs, target, {sampling.rings, options_.measurement.run.delayed()}));
    EventSet events = PROF_TRY(open_events(plan, kernel_, catalog_.roots()));
    rings_shrunk = std::ranges::any_of(events.rings(), [&](const OpenRing& open) {
      const RingPlan& asked = plan.rings[open.family];
      return open.ring.size() + open.aux.bytes().size() < (asked.data_pages + asked.aux_pages) * page_size();
    });
    return events;
  }

  // Without twins, and with a side band for each CPU and not each thread, it takes no more descriptors than perf.
  Result<EventSet> open_within_limit(SamplingPlan sampling, const Target& target) {
    Result<EventSet> events = open_plan(sampling, target);
    if (events || events.error().errno_value != EMFILE) return events;
    std::erase_if(sampling.specs, [](const EventSpec& spec) { return spec.twin_of && !is_sparse_twin(spec); });
    SamplingPlan frugal = sampling;
    if (!target.per_thread) watch_whole_machine(frugal.specs.back());
    events = open_plan(frugal, target);
    return events ? std::move(events) : open_plan(sampling, target);
  }

  std::optional<EventSet> open_by_cpu(const std::vector<EventSpec>& specs) {
    std::optional<ByCpuPlan> plan = plan_by_cpu(specs, options_.sampling, target_, catalog_.roots());
    if (!plan) return std::nullopt;
    Result<EventSet> events = open_within_limit(plan->sampling, plan->target);
    // An old kernel's samples do not say which cgroup they are from.
    if (!events || (target_.kind == Target::Kind::CpuWide && !events->events().back().spec.attr.cgroup))
      return std::nullopt;
    by_cpu = std::move(plan->by_cpu);
    return std::move(*events);
  }

  const RecordOptions& options_;
  const Target& target_;
  EventCatalog& catalog_;
  Kernel& kernel_;
};

}  // namespace

Result<std::unique_ptr<Session>> open_session(const RecordOptions& options, Kernel& kernel, const Roots& roots) {
  const Measurement& asked = options.measurement;
  EventCatalog catalog(roots);
  const bool wall = options.sampling.wall;
  if (wall) PROF_TRY(check_wall_request(options));
  const std::vector<EventRequest> requests =
      asked.events.empty() ? std::vector<EventRequest>{{wall || options.sampling.timed_calls ? "cpu-clock" : "cycles"}}
                           : asked.events;
  PairedEvents paired = PROF_TRY(
      pair_with_cgroups(PROF_TRY(parse_events(requests, catalog)), !asked.events.empty(), asked.cgroups, roots));
  if (wall) PROF_TRY(add_switch_events(paired.specs, catalog));
  std::vector<Cgroup> cgroups = cgroups_of(paired.specs);
  if (options.sampling.timed_calls) add_call_event(paired.specs, options.sampling);

  for (const EventSpec& spec : paired.specs) {
    if (spec.tool == ToolEvent::None) continue;
    return fail_usage(fmt::format("{} cannot be sampled", spec.name),
                      "'prof stat' counts it; cpu-clock samples by time");
  }

  PROF_TRY(prepare_ibs_events(paired.specs, options.sampling.period, catalog.pmus()));

  RunOptions run_options = asked.run;
  run_options.catch_sigusr2 |= options.sampling.snapshot;
  Run run = PROF_TRY(Run::prepare(asked.target, run_options, roots));
  Target target = PROF_TRY(resolve_target(asked.target, run.workload_pid(), roots));
  std::unique_ptr<ProbeEvents> probes = PROF_TRY(plan_probe_samples(paired.specs, options, target, kernel, roots));
  if (probes) std::ranges::move(probes->take_notices(), std::back_inserter(paired.notices));
  SessionOpener opener(options, target, catalog, kernel);
  std::optional<size_t> wake_ups;
  const auto open_for_wall_time = [&]() -> Result<EventSet> {
    std::string refusal;
    if (options.sampling.wake_ups) {
      std::vector<EventSpec> specs = paired.specs;
      Status added = add_wake_up_event(specs, catalog, roots);
      if (added && options.sampling.wakers) added = add_waker_events(specs, catalog, options.sampling);
      Result<EventSet> with_wake_ups = added ? opener.open(specs) : fail(added.error());
      if (with_wake_ups) wake_ups = paired.specs.size();
      if (with_wake_ups) return with_wake_ups;
      refusal = with_wake_ups.error().message;
      if (options.sampling.wakers) {
        return fail("cannot record wakers: " + refusal,
                    "--wakers needs root, in the host's PID namespace; --wall alone does not");
      }
    }
    paired.notices.push_back(make_notice(NoticeKind::NoWakeUps, {refusal}));
    return opener.open(paired.specs);
  };
  EventSet events = PROF_TRY(wall ? open_for_wall_time() : opener.open(paired.specs));
  TracePlan& tracing = opener.tracing;
  for (const EventSpec& spec : paired.specs) {
    if (spec.cgroup && opener.by_cpu.all_events) run.watch_cgroup(*spec.cgroup);
  }

  Metadata metadata = PROF_TRY(describe_recording(events, options, target, catalog));
  share_among_cgroups(opener.by_cpu, paired.specs, metadata);
  metadata.shares_rings = opener.by_cpu.all_events;
  metadata.rings_shrunk = opener.rings_shrunk;
  for (const auto* notices : {&std::as_const(paired.notices), &std::as_const(target.notices),
                              &std::as_const(tracing.notices), &events.notices()}) {
    metadata.notices.insert(metadata.notices.end(), notices->begin(), notices->end());
  }
  if (wall) explain_stackless_waits(metadata);
  if (tracing.info) complete_trace(*tracing.info, events, metadata);
  EventTable opened(metadata.events);
  for (RecordedEvent& event : metadata.events) {
    if (!options.sampling.keep_stacks) event.attr = unwound_attr(event.attr);
  }
  for (const OpenEvent& event : events.events()) {
    if (is_sparse_twin(event.spec))
      metadata.events[event.spec.twin_of.value_or(0)].attr.sample_type |= PERF_SAMPLE_PERIOD;
  }
  auto successors = opener.by_cpu.gate ? opener.by_cpu.gate->successors() : options.sampling.successors;
  auto session = std::make_unique<Session>(Session{
      std::move(target), std::move(run), std::move(events), std::move(opened), std::move(metadata),
      std::move(tracing.info), std::move(cgroups), wake_ups, std::move(opener.by_cpu), kernel, std::move(successors)});
  if (probes) {
    PROF_TRY(take_probe_samples(*probes, session->events));
    session->run.accompany(*probes);
    session->probes = std::move(probes);
  }
  return session;
}

}  // namespace prof
