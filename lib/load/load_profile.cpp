#include "load/load_profile.h"

#include "base/parallel.h"
#include "base/units.h"
#include "profile/name_locations.h"
#include "profile/stack_roots.h"
#include "pt/packet_counter.h"
#include "pt/trace_setting.h"
#include "samples/sample_counter.h"
#include "trace/trace_profile.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

// Each has its own table of entries, so more would cost memory and gain little.
constexpr size_t kMostReaders = 16;

// From the first sample that may be chosen to the last. Empty if there is nothing to divide.
Result<std::optional<TimeRange>> time_to_slice(const Recording& recording, const LoadOptions& options) {
  const std::optional<TimeRange> whole = options.slices > 1 ? PROF_TRY(recording.sample_times()) : std::nullopt;
  if (!whole) return std::nullopt;
  std::optional<TimeRange> chosen = options.times.empty() ? whole : std::nullopt;
  for (const TimeRange& range : options.times) {
    const TimeRange part{std::max(range.first_ns, whole->first_ns), std::min(range.last_ns, whole->last_ns)};
    if (part.first_ns > part.last_ns) continue;
    widen(chosen, part.first_ns);
    widen(chosen, part.last_ns);
  }
  return chosen && chosen->first_ns < chosen->last_ns ? chosen : std::nullopt;
}

Result<Profile> empty_profile(const Recording& recording, const LoadOptions& options) {
  Profile profile{.lost = recording.survey().lost,
                  .kernel_hidden = recording.metadata().kernel_hidden,
                  .notices = recording.metadata().notices,
                  .damage = recording.survey().damage};
  profile.hosts = {recording.metadata().hostname};
  const std::optional<TimeRange> sliced = PROF_TRY(time_to_slice(recording, options));
  if (sliced) {
    profile.times = *sliced;
    profile.slices = options.slices;
  }
  return profile;
}

// Its locations have no frames yet.
Result<Profile> count_samples(const ReadingContext& context, const LoadOptions& options) {
  const Recording& recording = context.recording();
  Profile profile = PROF_TRY(empty_profile(recording, options));
  const std::optional<TimeRange> sliced = profile.slices > 1 ? std::optional(profile.times) : std::nullopt;
  ProfileTables tables(profile);
  std::deque<SampleCounter> counters;
  const size_t readers = SampleReader::needs_order(recording.events()) ? 1 : std::min(usable_cpus(), kMostReaders);
  while (counters.size() < readers) counters.emplace_back(context, options, tables, sliced);
  PROF_TRY(recording.read_batches(counters.size(), [&](size_t worker, const Batch& batch) {
    counters[worker].add(batch);
    return true;
  }));
  std::vector<size_t> starts = {0};
  for (SampleCounter& counter : counters) starts.push_back(starts.back() + counter.finish());
  reserve_in_huge_pages(profile.entries, starts.back());
  profile.entries.resize(starts.back());
  parallel_for(readers, [&](size_t worker) {
    counters[worker].move_entries_to(std::span(profile.entries).subspan(starts[worker]));
  });
  u64 malformed = 0;
  for (const SampleCounter& counter : counters) malformed += counter.malformed();
  if (malformed != 0) {
    profile.damage.push_back(
        {fmt::format("{}: {} had to be skipped", recording.path(), count_of(malformed, "malformed sample"))});
  }
  return profile;
}

// Those that track processes or hold a trace.
auto takes_no_samples(const Recording& recording) {
  return [trace = find_trace_info(recording)](const Attr& attr) {
    return is_dummy(attr) || (trace && attr.type == trace->pmu_type);
  };
}

// Null without a trace. A build that cannot decode one still shows the samples beside it.
Result<std::unique_ptr<TraceProfile>> count_trace(const ReadingContext& context, const LoadOptions& options,
                                                  Profile& profile) {
  if (!options.itrace && !find_trace_info(context.recording())) return nullptr;
  if (const auto decoder = PacketCounter::create(); !decoder && !options.itrace && !profile.entries.empty()) {
    profile.notices.push_back({decoder.error().message, decoder.error().remedy});
    return nullptr;
  }
  return TraceProfile::count(context, options, profile);
}

// Renumbers the entries' events, leaving out those that take no samples.
void list_events(const Recording& recording, Profile& profile) {
  const EventTable& events = recording.events();
  const auto is_idle = takes_no_samples(recording);
  std::vector<Weight> totals(events.size());
  for (const Profile::Entry& entry : profile.entries) totals[entry.event] += entry.weight;
  std::vector<u32> renumbered(events.size());
  for (size_t index = 0; index < events.size(); ++index) {
    const RecordedEvent& event = events[index];
    renumbered[index] = static_cast<u32>(profile.events.size());
    if (is_idle(event.attr) && totals[index].samples == 0) continue;
    profile.events.push_back({event.name, event.cgroup, event.attr, totals[index]});
  }
  for (Profile::Entry& entry : profile.entries) entry.event = renumbered[entry.event];
}

void name_profile(const ReadingContext& context, Profile& profile) {
  name_locations(profile, context.model().images(),
                 [&](const Image& image, std::span<const u64> offsets) { return context.name(image, offsets); });
  judge_walked_stacks(profile);
}

Result<Profile> load_wall_time(ReadingContext& context, const LoadOptions& options) {
  const Profile empty = PROF_TRY(empty_profile(context.recording(), options));
  WallCounts counts = PROF_TRY(count_wall_time(context, options, empty));
  if (context.find_jit_names(counts.profile.locations)) counts = PROF_TRY(count_wall_time(context, options, empty));
  for (Notice& notice : context.notices()) counts.profile.notices.push_back(std::move(notice));
  name_profile(context, counts.profile);
  return finish_wall_profile(std::move(counts));
}

}  // namespace

Status check_fields(const Recording& recording, const LoadOptions& options) {
  const auto is_idle = takes_no_samples(recording);
  for (const RecordedEvent& event : recording.events().all()) {
    if (is_idle(event.attr)) continue;
    if (!options.times.empty() && !(event.attr.sample_type & PERF_SAMPLE_TIME)) {
      return fail(fmt::format("{} does not say when {} was sampled", recording.path(), event.name), "record with -T");
    }
    if ((options.cpus || options.keep_cpu) && !(event.attr.sample_type & PERF_SAMPLE_CPU)) {
      return fail(fmt::format("{} does not say on which CPU {} was sampled", recording.path(), event.name),
                  "record with --sample-cpu");
    }
  }
  return {};
}

Result<Profile> load_profile(ReadingContext& context, const LoadOptions& options) {
  PROF_TRY(check_fields(context.recording(), options));
  if (records_wall_time(context.recording())) return load_wall_time(context, options);
  Profile profile = PROF_TRY(count_samples(context, options));
  if (context.find_jit_names(profile.locations)) profile = PROF_TRY(count_samples(context, options));
  for (Notice& notice : context.notices()) profile.notices.push_back(std::move(notice));
  list_events(context.recording(), profile);
  const std::unique_ptr<TraceProfile> trace = PROF_TRY(count_trace(context, options, profile));
  name_profile(context, profile);
  if (trace) trace->finish();
  return profile;
}

Result<Profile> load_profile(const Recording& recording, const LoadOptions& options) {
  ReadingContext context(recording, options.symbols);
  return load_profile(context, options);
}

}  // namespace prof
