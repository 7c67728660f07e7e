#include "flight/trigger_plan.h"

#include <algorithm>

#include "base/text.h"
#include "events/lookup.h"
#include "flight/trigger_source.h"

namespace prof {
namespace {

// These tell of the whole machine's memory, and mostly run in kernel threads, which no cgroup of -G holds.
constexpr std::array<std::string_view, 3> kGlobalReclaim = {
    "vmscan:mm_vmscan_kswapd_wake", "vmscan:mm_vmscan_direct_reclaim_begin", "compaction:mm_compaction_begin"};
// It runs in the task that met the limit.
constexpr std::string_view kReclaimAtLimit = "vmscan:mm_vmscan_memcg_reclaim_begin";

std::vector<std::string_view> tracepoint_patterns(const ParsedTrigger& trigger) {
  switch (trigger.kind) {
    case ParsedTrigger::Kind::KmemActivity:
      return {kGlobalReclaim[0], kGlobalReclaim[1], kGlobalReclaim[2], kReclaimAtLimit};
    case ParsedTrigger::Kind::Oom:
      return {kOomTracepoint};
    case ParsedTrigger::Kind::Tracepoint:
      return {trigger.tracepoint};
    default:
      return {};
  }
}

Result<std::vector<FoundEvent>> look_up_tracepoints(std::string_view pattern, const ParsedTrigger& trigger,
                                                    EventCatalog& catalog) {
  const std::vector<std::string_view> parts = split(pattern, ':');
  Result<std::vector<FoundEvent>> found = look_up_event(
      {.text = std::string(pattern), .name = std::string(parts[0]), .second = std::string(parts[1])}, catalog);
  if (found && found->front().spec.attr.type != PERF_TYPE_TRACEPOINT) return fail("it is not a tracepoint");
  if (found || found.error().errno_value != 0) return found;
  if (trigger.kind != ParsedTrigger::Kind::Tracepoint) return fail(fmt::format("this kernel has no {}", pattern));
  return fail(found.error().message, suggest_trigger(pattern).value_or(found.error().remedy));
}

EventSpec sample_every_hit(EventSpec spec, const ParsedTrigger& trigger, clockid_t clock) {
  spec.filter = trigger.filter;
  spec.whole_machine = true;
  spec.ring = 0;
  spec.levels_given = true;  // narrowed to user space, it would open and never fire
  spec.attr.sample_period = 1;
  // Without the period, a tracepoint that counts nanoseconds writes a sample for each of them.
  spec.attr.sample_type =
      PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
  if (spec.name == kOomTracepoint) spec.attr.sample_type |= PERF_SAMPLE_RAW;
  spec.attr.use_clockid = 1;
  spec.attr.clockid = clock;
  return spec;
}

void add_for_cgroups(const WatchedTracepoint& tracepoint, std::span<const Cgroup> cgroups,
                     std::vector<WatchedTracepoint>& watched) {
  const std::string& name = tracepoint.spec.name;
  if (cgroups.empty() || std::find(kGlobalReclaim.begin(), kGlobalReclaim.end(), name) != kGlobalReclaim.end())
    return watched.push_back(tracepoint);
  for (const Cgroup& cgroup : cgroups) watched.emplace_back(tracepoint).spec.cgroup = cgroup;
  // The killer runs in whichever task wanted memory, or lowered the limit, and that may be outside.
  if (name == kOomTracepoint) watched.emplace_back(tracepoint).victim_in.assign(cgroups.begin(), cgroups.end());
}

}  // namespace

std::vector<WatchedTracepoint> find_tracepoints(std::span<const ParsedTrigger> triggers,
                                                std::span<const Cgroup> cgroups, clockid_t clock, EventCatalog& catalog,
                                                std::vector<Notice>& notices) {
  std::vector<WatchedTracepoint> watched;
  for (const ParsedTrigger& trigger : triggers) {
    for (const std::string_view pattern : tracepoint_patterns(trigger)) {
      if (const Result<const Tracefs*> tracefs = catalog.tracefs(); !tracefs) {
        notices.push_back(source_missing(trigger.text, tracefs.error()));
        break;
      }
      Result<std::vector<FoundEvent>> found = look_up_tracepoints(pattern, trigger, catalog);
      if (!found) {
        notices.push_back(source_missing(trigger.text, found.error()));
        continue;
      }
      for (FoundEvent& event : *found)
        add_for_cgroups({trigger.text, sample_every_hit(std::move(event.spec), trigger, clock)}, cgroups, watched);
    }
  }
  return watched;
}

Result<EventPlan> plan_tracepoints(std::span<const WatchedTracepoint> tracepoints, const CpuList& online) {
  std::vector<EventSpec> specs;
  for (const WatchedTracepoint& tracepoint : tracepoints) specs.push_back(tracepoint.spec);
  return plan_events(std::move(specs), {.cpus = online, .online = online},
                     {.rings = {{.data_pages = 1, .wake_share = 0}}});
}

}  // namespace prof
