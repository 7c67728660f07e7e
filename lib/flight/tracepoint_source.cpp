#include "flight/tracepoint_source.h"

#include <algorithm>

#include "events/cgroup_follower.h"
#include "events/cpu_follower.h"
#include "events/opener.h"
#include "flight/hit_details.h"
#include "flight/trigger_plan.h"

namespace prof {
namespace {

class TracepointSource : public TriggerSource {
 public:
  TracepointSource(std::span<const WatchedTracepoint> tracepoints, EventSet events, CpuFollower cpus,
                   VictimLayout victims, Roots roots)
      : events_(std::move(events)), cpus_(std::move(cpus)), victims_(victims), roots_(std::move(roots)) {
    for (const WatchedTracepoint& tracepoint : tracepoints) {
      Watch& watch = watches_.emplace_back(Watch{tracepoint.trigger});
      if (!tracepoint.victim_in.empty()) watch.kills.emplace(tracepoint.victim_in, roots_);
    }
    records_.reserve(page_size());
  }

  void arm(std::vector<Notice>& notices) override {
    for (OpenRing& ring : events_.rings()) drain(ring);
    for (Watch& watch : watches_) {
      if (watch.kills) watch.kills->has_risen();
    }
    if (const Status enabled = events_.enable(); !enabled)
      notices.push_back(source_missing(watches_.front().trigger, enabled.error()));
  }

  void disarm() override { events_.stop(); }

  // The sampled events tell the user of the same changes.
  void follow_cpus() override { cpus_.follow(events_); }

  void follow_cgroups(std::vector<Notice>& notices) override {
    for (const Notice& notice : cgroups_.follow(events_))
      notices.push_back(source_missing(watches_.front().trigger, {notice.message, notice.remedy}));
  }

  void add_descriptors(std::vector<pollfd>& descriptors) const override {
    for (const OpenRing& ring : events_.rings()) descriptors.push_back({ring.descriptors.front(), POLLIN, 0});
  }

  std::optional<Firing> check(std::span<const pollfd> /*polled*/, std::vector<Notice>& /*notices*/) override {
    std::optional<Firing> earliest;
    for (OpenRing& ring : events_.rings()) {
      for (const Record record : Records(drain(ring))) {
        if (record.type() != PERF_RECORD_SAMPLE) continue;
        const std::optional<size_t> index = event_with_id(load<u64>(record.body().data()));
        Sample hit;
        if (!index || !parse_sample(events_.events()[*index].spec.attr, record, hit)) continue;
        if (earliest && earliest->time_ns <= hit.time_ns) break;
        Watch& watch = watches_[*index];
        if (watch.kills && !watch.kills->has_risen()) continue;
        earliest = {watch.trigger, events_.events()[*index].spec.name,
                    hit.raw.empty() ? describe_hit(hit, roots_) : describe_kill(hit, victims_, roots_), hit.time_ns};
      }
    }
    return earliest;
  }

 private:
  // One for each of the set's events.
  struct Watch {
    std::string trigger;
    std::optional<OomKillCount> kills;
  };

  Bytes drain(OpenRing& ring) {
    records_.clear();
    ring.ring.drain_into(records_);
    return records_;
  }

  std::optional<size_t> event_with_id(u64 id) const {
    if (const auto former = events_.former_counters(); former && former->contains(id)) id = former->at(id).id;
    for (size_t index = 0; index < watches_.size(); ++index) {
      for (const Counter& counter : events_.events()[index].counters) {
        if (counter.id == id) return index;
      }
    }
    return std::nullopt;
  }

  mutable EventSet events_;  // it gives its rings only to those who may change them
  CpuFollower cpus_;
  CgroupFollower cgroups_;
  const VictimLayout victims_;
  const Roots roots_;
  std::vector<Watch> watches_;
  Buffer records_;
};

struct TracepointOpener {
  Kernel& kernel;
  const Roots& roots;
  std::vector<Notice>& notices;
  CpuList online;
  VictimLayout victims;
  TriggerSources sources;

  // All in one set if they will; else by halves, until those that will not are alone.
  Status open(std::span<const WatchedTracepoint> tracepoints) {
    CpuFollower cpus(roots);
    Result<EventSet> events = open_events(PROF_TRY(plan_tracepoints(tracepoints, online)), kernel, roots);
    if (events) {
      sources.push_back(
          std::make_unique<TracepointSource>(tracepoints, std::move(*events), std::move(cpus), victims, roots));
      return {};
    }
    const bool bad_usage = events.error().exit_status == 2;
    if (bad_usage) return fail(events.error());
    if (tracepoints.size() == 1) {
      notices.push_back(source_missing(tracepoints.front().trigger, events.error()));
      return {};
    }
    PROF_TRY(open(tracepoints.first(tracepoints.size() / 2)));
    return open(tracepoints.subspan(tracepoints.size() / 2));
  }
};

}  // namespace

Result<TriggerSources> open_tracepoint_sources(std::span<const ParsedTrigger> triggers, std::span<const Cgroup> cgroups,
                                               clockid_t clock, Kernel& kernel, const Roots& roots,
                                               std::vector<Notice>& notices) {
  EventCatalog catalog(roots);
  const std::vector<WatchedTracepoint> tracepoints = find_tracepoints(triggers, cgroups, clock, catalog, notices);
  if (tracepoints.empty()) return TriggerSources();

  TracepointOpener opener{kernel, roots, notices, PROF_TRY(online_cpus(roots))};
  const auto oom = std::find_if(tracepoints.begin(), tracepoints.end(),
                                [](const WatchedTracepoint& watched) { return watched.spec.name == kOomTracepoint; });
  if (oom != tracepoints.end())
    opener.victims = read_victim_layout(*PROF_TRY(catalog.tracefs()), oom->spec.attr.config);
  PROF_TRY(opener.open(tracepoints));
  return std::move(opener.sources);
}

}  // namespace prof
