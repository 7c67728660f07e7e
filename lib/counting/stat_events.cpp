#include "counting/stat_events.h"

#include <unistd.h>

#include <algorithm>

namespace prof {
namespace {

constexpr std::string_view kDetailEvents[kMostDetail] = {
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
};

std::string default_events(const TargetRequest& target, const Roots& roots) {
  const bool has_tasks = !target.command.empty() || !target.pids.empty() || !target.tids.empty();
  std::string events = target.all_cpus || target.cpus || !has_tasks ? "cpu-clock" : "task-clock";
  events += ",context-switches,cpu-migrations,page-faults,cycles";
  for (const char* stalls : {"stalled-cycles-frontend", "stalled-cycles-backend"}) {
    const std::string alias = fmt::format("{}/bus/event_source/devices/cpu/events/{}", roots.sys, stalls);
    if (::access(alias.c_str(), F_OK) == 0) events += fmt::format(",{}", stalls);
  }
  return events + ",instructions,branches,branch-misses";
}

}  // namespace

Result<PairedEvents> choose_stat_events(const Measurement& measurement, int detail, EventCatalog& catalog) {
  std::vector<EventRequest> requests = measurement.events;
  if (requests.empty()) requests.push_back({default_events(measurement.target, catalog.roots())});
  for (int level = 0; level < std::min(detail, kMostDetail); ++level) {
    requests.push_back({std::string(kDetailEvents[level])});
  }
  std::vector<EventSpec> specs = PROF_TRY(parse_events(requests, catalog));
  for (EventSpec& spec : specs) {
    spec.if_unsupported = EventSpec::IfUnsupported::Mark;
    // A period or frequency term would make the counter interrupt, and be throttled, for samples that nobody reads.
    spec.attr.sample_period = 0;
    spec.attr.freq = 0;
  }
  return pair_with_cgroups(std::move(specs), !measurement.events.empty(), measurement.cgroups, catalog.roots());
}

}  // namespace prof
