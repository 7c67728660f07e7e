#include "capture/session.h"

#include <set>

#include "capture/describe.h"
#include "capture/stack_stage.h"
#include "capture/trace_plan.h"
#include "capture/trace_ring.h"
#include "capture/wall_plan.h"
#include "events/ibs_rules.h"
#include "events/opener.h"
#include "records/stored_notices.h"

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
  metadata.notices.push_back({"the kernel's clock does not follow the TSC, so the trace has no times",
                              info.per_cpu ? "nor can it be split into threads; record with --per-thread" : ""});
}

}  // namespace

Result<std::unique_ptr<Session>> open_session(const RecordOptions& options, Kernel& kernel, const Roots& roots) {
  const Measurement& asked = options.measurement;
  EventCatalog catalog(roots);
  const bool wall = options.sampling.wall;
  if (wall) PROF_TRY(check_wall_request(options));
  const std::vector<EventRequest> requests =
      asked.events.empty() ? std::vector<EventRequest>{{wall ? "cpu-clock" : "cycles"}} : asked.events;
  PairedEvents paired = PROF_TRY(
      pair_with_cgroups(PROF_TRY(parse_events(requests, catalog)), !asked.events.empty(), asked.cgroups, roots));
  if (wall) PROF_TRY(add_switch_events(paired.specs, catalog));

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
  TracePlan tracing;
  const auto open = [&](std::vector<EventSpec> specs) -> Result<EventSet> {
    tracing = PROF_TRY(plan_tracing(std::move(specs), options.sampling, target, catalog));
    SamplingPlan& sampling = tracing.sampling;
    const EventPlan plan =
        PROF_TRY(plan_events(std::move(sampling.specs), target, {sampling.rings, asked.run.delayed()}));
    return open_events(plan, kernel, roots);
  };
  const auto open_for_wall_time = [&]() -> Result<EventSet> {
    std::string remedy = "leave out --no-wakeups";
    if (options.sampling.wake_ups) {
      std::vector<EventSpec> specs = paired.specs;
      const Status added = add_wake_up_event(specs, catalog, roots);
      Result<EventSet> with_wake_ups = added ? open(std::move(specs)) : fail(added.error());
      if (with_wake_ups) return with_wake_ups;
      remedy = "they need root, in the host's PID namespace; " + with_wake_ups.error().message;
    }
    paired.notices.push_back({std::string(kNoWakeUpsNotice), remedy});
    return open(std::move(paired.specs));
  };
  EventSet events = PROF_TRY(wall ? open_for_wall_time() : open(std::move(paired.specs)));

  Metadata metadata = PROF_TRY(describe_recording(events, options, target, catalog));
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
  return std::make_unique<Session>(Session{std::move(target), std::move(events), std::move(run), std::move(opened),
                                           std::move(metadata), std::move(tracing.info)});
}

std::vector<Cgroup> cgroups_of(const EventSet& events) {
  std::vector<Cgroup> cgroups;
  for (const OpenEvent& event : events.events()) {
    if (event.spec.tracking) continue;
    if (!event.spec.cgroup) return {};
    if (std::find(cgroups.begin(), cgroups.end(), *event.spec.cgroup) == cgroups.end())
      cgroups.push_back(*event.spec.cgroup);
  }
  return cgroups;
}

std::vector<Notice> vanished_cgroups(const EventSet& events) {
  std::vector<Notice> notices;
  std::set<u64> checked;
  for (const OpenEvent& event : events.events()) {
    const std::optional<Cgroup>& cgroup = event.spec.cgroup;
    if (!cgroup || !checked.insert(cgroup->id).second || still_exists(*cgroup)) continue;
    notices.push_back({fmt::format("the cgroup {} was removed during the run", cgroup->name),
                       "its samples up to then are kept; a new cgroup of the same name is not sampled"});
  }
  return notices;
}

}  // namespace prof
