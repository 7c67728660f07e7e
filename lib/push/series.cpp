#include "push/series.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstring>

#include "export/pprof_export.h"
#include "load/load_profile.h"
#include "profile/cgroup_labels.h"
#include "samples/reading_context.h"
#include "symbols/elf_names.h"

namespace prof {
namespace {

// By default Pyroscope refuses more than 16,000 stacks, and answers 429 for ever to more than 2 MB before compression.
constexpr size_t kMostPushedStacks = 12'000;
constexpr size_t kMostPushedBytes = 1 << 20;

using SeriesEntries = std::vector<Profile::Entry>;

u32 size_before_gzip(std::string_view gzip) {
  u32 size = 0;
  std::memcpy(&size, gzip.data() + gzip.size() - sizeof size, sizeof size);
  return size;
}

// The stores' queries are Prometheus's, in which a colon or a dash would end the name.
std::string to_metric_name(std::string name) {
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return name.empty() || absl::ascii_isdigit(name[0]) ? "event_" + name : name;
}

class SeriesSplitter {
 public:
  SeriesSplitter(const ReadingContext& context, Profile profile, u64 start_unix_ns, u64 duration_ns)
      : context_(context), profile_(std::move(profile)), start_unix_ns_(start_unix_ns), duration_ns_(duration_ns) {}

  Result<std::vector<SeriesProfile>> split() && {
    std::vector<ExportedEvent> events = PROF_TRY(choose_exported_events(profile_, "", false)).events;
    const SeriesEntries all = std::move(profile_.entries);
    bool has_cpu = false;
    for (ExportedEvent& event : events) {
      event.name = to_metric_name(std::move(event.name));
      const bool is_cpu = event.in_nanoseconds && !event.wall && !event.timed_calls && !std::exchange(has_cpu, true);
      std::map<SeriesLabels, SeriesEntries> by_labels;
      std::map<std::tuple<u32, u32, u32>, SeriesEntries*> places;
      for (const Profile::Entry& entry : all) {
        if (!std::ranges::binary_search(event.members, entry.event)) continue;
        SeriesEntries*& place = places[{entry.event, entry.thread, entry.cgroup}];
        if (place == nullptr) place = &by_labels[labels_of(entry, is_cpu ? "process_cpu" : event.name)];
        place->push_back(entry);
      }
      for (auto& [labels, entries] : by_labels) {
        join_equal_stacks(entries);
        PROF_TRY(add(event, labels, entries));
      }
    }
    return std::move(made_);
  }

 private:
  // The first moment from `when` on at which the thread has a name.
  u64 first_named(u32 tid, u64 when) const {
    for (;;) {
      const TaskState state = context_.model().at(kNoTask, tid, when);
      if (state.comm != nullptr || state.validity.until == Validity().until) return when;
      when = state.validity.until;
    }
  }

  std::string process_name(const Profile::Entry& entry) const {
    const Profile::Thread& thread = profile_.threads[entry.thread];
    if (thread.tid != thread.pid) {
      // The main thread may have no sample. No thread outlives an exec, so its name at this one's start will do.
      const u64 when = first_named(thread.pid, first_named(thread.tid, thread.born));
      if (const std::string* name = context_.model().at(kNoTask, thread.pid, when).comm) return *name;
    }
    // kworker/3:1 and its like are one service.
    const bool of_kernel =
        profile_.functions[profile_.function_at(profile_.locations_of(entry.stack).back())].in_kernel;
    return of_kernel ? thread.comm.substr(0, thread.comm.find('/')) : thread.comm;
  }

  SeriesLabels labels_of(const Profile::Entry& entry, const std::string& metric) const {
    const CgroupLabel& cgroup = cgroup_label_of(profile_, entry);
    std::string service = cgroup.container.empty() ? cgroup.unit : cgroup.container;
    if (service.empty()) service = process_name(entry);
    SeriesLabels labels{{"__name__", metric},
                        {"host", context_.recording().metadata().hostname},
                        {"service_name", service.empty() ? "unknown" : service},
                        {"container", cgroup.container},
                        {"pod", cgroup.pod},
                        {"namespace", cgroup.pod_namespace}};
    std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
    for (auto& [name, value] : labels) value = to_label_value(value);
    return labels;
  }

  // It also orders them by content, so that a series is cut at the same places after a restart.
  void join_equal_stacks(SeriesEntries& entries) const {
    const auto offset_of = [&](LocationId id) { return profile_.locations[id].offset; };
    std::ranges::sort(entries, [&](const Profile::Entry& a, const Profile::Entry& b) {
      const auto left = profile_.locations_of(a.stack);
      const auto right = profile_.locations_of(b.stack);
      if (std::ranges::equal(left, right, {}, offset_of, offset_of))
        return std::tie(a.stack, a.state) < std::tie(b.stack, b.state);
      return std::ranges::lexicographical_compare(left, right, {}, offset_of, offset_of);
    });
    SeriesEntries joined;
    for (const Profile::Entry& entry : entries) {
      if (!joined.empty() && joined.back().stack == entry.stack && joined.back().state == entry.state) {
        joined.back().weight += entry.weight;
      } else {
        joined.push_back(entry);
      }
    }
    entries = std::move(joined);
  }

  Status add(ExportedEvent event, const SeriesLabels& labels, std::span<const Profile::Entry> entries) {
    if (entries.size() <= kMostPushedStacks) {
      profile_.entries.assign(entries.begin(), entries.end());
      event.total = {};
      for (const Profile::Entry& entry : entries) event.total += entry.weight;
      // A store may take two profiles of one series and time for copies of each other.
      const bool continues = !made_.empty() && made_.back().labels == labels;
      const u64 start_ns = continues ? made_.back().start_unix_ns + kNsPerMs : start_unix_ns_;
      StackExport source{profile_, std::span(&event, 1)};
      source.duration_ns = duration_ns_;
      std::string pprof = PROF_TRY(pprof_for_store(source, names_, start_ns));
      if (entries.size() == 1 || size_before_gzip(pprof) <= kMostPushedBytes) {
        made_.push_back({labels, start_ns, duration_ns_, std::move(pprof)});
        return {};
      }
    }
    PROF_TRY(add(event, labels, entries.first(entries.size() / 2)));
    return add(event, labels, entries.subspan(entries.size() / 2));
  }

  const ReadingContext& context_;
  Profile profile_;  // its entries are those of the profile that is being written
  const FunctionNames names_{profile_};
  u64 start_unix_ns_;
  u64 duration_ns_;
  std::vector<SeriesProfile> made_;
};

// An interval that a kill cut short ends with its last sample. To Parca, a profile of no duration is a snapshot.
Result<u64> interval_duration_ns(const Recording& recording) {
  const std::optional<TimeRange>& covered = recording.metadata().covered;
  if (covered && covered->last_ns != TimeRange().last_ns) return covered->last_ns - covered->first_ns + 1;
  const TimeRange sampled = PROF_TRY(recording.sample_times()).value_or(TimeRange{0, 0});
  return std::max(sampled.last_ns - std::min(sampled.first_ns, covered.value_or(sampled).first_ns), kNsPerMs);
}

Result<IntervalSeries> split_interval(const IntervalFile& file) {
  const Recording recording = PROF_TRY(Recording::open(file.path));
  LoadOptions options;
  options.symbols.lines = true;
  // A whole file has its names. Looking for better ones would read every binary again, once a minute.
  if (recording.survey().damage.empty()) options.symbols.held = [](const Image&) { return std::optional<NamedElf>(); };
  ReadingContext context(recording, options.symbols);
  Profile profile = PROF_TRY(load_profile(context, options));
  std::string damage = profile.damage.empty() ? "" : profile.damage.front().message;
  const u64 duration_ns = PROF_TRY(interval_duration_ns(recording));
  return IntervalSeries{PROF_TRY(SeriesSplitter(context, std::move(profile), file.start_unix_ns, duration_ns).split()),
                        std::move(damage)};
}

}  // namespace

Result<IntervalSeries> read_interval_series(const IntervalFile& file) {
  Result<IntervalSeries> series = split_interval(file);
  if (series) return series;
  const int cause = series.error().errno_value;
  if (cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == EAGAIN) return series;
  return IntervalSeries{.damage = series.error().message};
}

}  // namespace prof
