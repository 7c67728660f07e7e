#include "samples/scan.h"

#include "base/parallel.h"
#include "base/units.h"
#include "profile/name_locations.h"
#include "pt/trace_setting.h"
#include "records/timed_call.h"

namespace prof {
namespace {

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

// Those that track processes or hold a trace.
auto takes_no_samples(const Recording& recording) {
  return [trace = find_trace_info(recording)](const Attr& attr) {
    return is_dummy(attr) || (trace && attr.type == trace->pmu_type);
  };
}

}  // namespace

Status Scan::run(const std::function<Status()>& count) {
  do {
    PROF_TRY(start());
    PROF_TRY(count());
  } while (context_.find_jit_names(profile.locations));
  tables_->forget_stacks();
  for (Notice& notice : context_.notices()) profile.notices.push_back(std::move(notice));
  name_locations(
      profile, [this](ImageId id) -> const Image& { return context_.model().images()[id]; },
      [this](const Image& image, std::span<const u64> offsets) { return context_.name(image, offsets); });
  return {};
}

Status Scan::start() {
  const Recording& recording = context_.recording();
  profile = {.hosts = {recording.metadata().hostname},
             .cgroup_labels = recording.metadata().cgroup_labels,
             .lost = recording.survey().lost,
             .kernel_hidden = recording.metadata().kernel_hidden,
             .notices = recording.metadata().notices,
             .damage = recording.survey().damage};
  for (const RecordedEvent& event : recording.events().all()) {
    profile.events.push_back({event.name, event.cgroup, attr_as_read(event.attr, options_)});
    profile.events.back().timed_calls = holds_timed_calls(event);
  }
  if (const std::optional<TimeRange> sliced = PROF_TRY(time_to_slice(recording, options_))) {
    profile.times = *sliced;
    profile.slices = options_.slices;
  }
  tables_ = std::make_unique<ProfileTables>(profile);
  return {};
}

Status Scan::check_fields() const {
  const Recording& recording = context_.recording();
  const auto is_idle = takes_no_samples(recording);
  for (const RecordedEvent& event : recording.events().all()) {
    if (is_idle(event.attr)) continue;
    if (!options_.times.empty() && !(event.attr.sample_type & PERF_SAMPLE_TIME)) {
      return fail(fmt::format("{} does not say when {} was sampled", recording.path(), event.name), "record with -T");
    }
    if ((options_.cpus || options_.keep_cpu) && !(event.attr.sample_type & PERF_SAMPLE_CPU)) {
      return fail(fmt::format("{} does not say on which CPU {} was sampled", recording.path(), event.name),
                  "record with --sample-cpu");
    }
  }
  return {};
}

size_t Scan::threads(size_t most) const {
  return SampleReader::needs_order(recording().events()) ? 1 : std::min(usable_cpus(), most);
}

Status Scan::read_with(std::span<SampleVisitor* const> visitors) {
  PROF_TRY(check_fields());
  PROF_TRY(recording().read_batches(visitors.size(), [&](size_t worker, const Batch& batch) {
    visitors[worker]->add(batch);
    return true;
  }));
  std::vector<size_t> starts = {profile.entries.size()};
  u64 malformed = 0;
  for (SampleVisitor* visitor : visitors) {
    starts.push_back(starts.back() + visitor->finish());
    malformed += visitor->malformed();
  }
  reserve_in_huge_pages(profile.entries, starts.back());
  profile.entries.resize(starts.back());
  parallel_for(visitors.size(), [&](size_t worker) {
    visitors[worker]->move_entries_to(std::span(profile.entries).subspan(starts[worker]));
  });
  sum_event_totals(profile);
  if (malformed != 0) {
    profile.damage.push_back(
        {fmt::format("{}: {} had to be skipped", recording().path(), count_of(malformed, "malformed sample"))});
  }
  return {};
}

void Scan::drop_idle_events() {
  const auto is_idle = takes_no_samples(recording());
  std::vector<u32> renumbered;
  for (Profile::Event& event : std::exchange(profile.events, {})) {
    renumbered.push_back(static_cast<u32>(profile.events.size()));
    if (!is_idle(event.attr) || event.total.samples != 0) profile.events.push_back(std::move(event));
  }
  for (Profile::Entry& entry : profile.entries) entry.event = renumbered[entry.event];
}

}  // namespace prof
