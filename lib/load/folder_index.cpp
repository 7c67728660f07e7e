#include "load/folder_index.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"

namespace prof {
namespace {

Status require_wall_clock(const Recording& recording) {
  if (recording.metadata().clock_reference && recording.events().timed()) return {};
  return fail(fmt::format("{} does not say at what time of day its samples were taken", recording.path()),
              "choose a part of it with --time, or make it with 'prof record' or 'perf record -k mono'");
}

// A file ends where the next of its run starts, unless the clock was set back between them. Then it still is no longer
// than the run's usual interval.
void bound_by_names(std::vector<IndexedInterval>& intervals) {
  std::map<std::string_view, std::map<u64, IndexedInterval*>> runs;
  for (size_t index = 0; index < intervals.size(); ++index) {
    IndexedInterval& interval = intervals[index];
    if (index + 1 < intervals.size()) interval.by_name.until_ns = intervals[index + 1].file.start_unix_ns;
    runs[interval.file.run][interval.file.sequence] = &interval;
  }
  for (const auto& [run, by_sequence] : runs) {
    std::vector<u64> lengths;
    for (const auto& [sequence, interval] : by_sequence) {
      const auto next = by_sequence.find(sequence + 1);
      if (next == by_sequence.end() || next->second->file.start_unix_ns <= interval->file.start_unix_ns) continue;
      lengths.push_back(next->second->file.start_unix_ns - interval->file.start_unix_ns);
      interval->by_name.until_ns = std::max(interval->by_name.until_ns, next->second->file.start_unix_ns);
    }
    if (lengths.empty()) continue;
    std::ranges::sort(lengths);
    for (const auto& [sequence, interval] : by_sequence) {
      ClockRange& span = interval->by_name;
      span.until_ns = std::max(span.until_ns, span.since_ns + lengths[lengths.size() / 2]);
    }
  }
}

// A recorder holds a lock on its file until that is whole.
bool is_locked_by_recorder(const std::string& path) {
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  return file && ::flock(file->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace

u64 wall_clock_lead(const Recording& recording) {
  const ClockReference reference = recording.metadata().clock_reference.value_or(ClockReference());
  return reference.wall_ns - reference.clock_ns;
}

Result<ClockRange> clock_span_of(const Recording& recording) {
  PROF_TRY(require_wall_clock(recording));
  const Metadata& metadata = recording.metadata();
  std::optional<TimeRange> times = metadata.covered;
  const u64 lead_ns = wall_clock_lead(recording);
  if (!times || times->last_ns == TimeRange().last_ns) {
    const std::optional<TimeRange> sampled = PROF_TRY(recording.sample_times());
    if (!sampled) {
      const u64 start_ns = times ? times->first_ns + lead_ns : metadata.clock_reference->wall_ns;
      return ClockRange{start_ns, start_ns};
    }
    times = TimeRange{times.value_or(*sampled).first_ns, sampled->last_ns};
  }
  return ClockRange{times->first_ns + lead_ns, times->last_ns + lead_ns + 1};
}

Result<TimeRange> on_sample_clock(const Recording& recording, ClockRange range) {
  PROF_TRY(require_wall_clock(recording));
  const ClockReference reference = *recording.metadata().clock_reference;
  const auto convert = [&](u64 unix_ns) {
    const __int128_t time_ns = __int128_t{unix_ns} - reference.wall_ns + reference.clock_ns;
    return static_cast<u64>(std::clamp<__int128_t>(time_ns, 0, TimeRange().last_ns));
  };
  const u64 first_ns = convert(range.since_ns);
  const u64 end_ns = convert(range.until_ns);
  return first_ns < end_ns ? TimeRange{first_ns, end_ns - 1} : TimeRange{1, 0};
}

Result<std::optional<FolderIndex>> FolderIndex::open(const std::string& path) {
  struct stat status {};
  if (path == "-" || ::stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return std::nullopt;
  Result<std::vector<IntervalFile>> files = list_intervals(path);
  if (!files) {
    if (files.error().errno_value == EACCES)
      files.error().remedy = "an agent's folder is private to its user; use sudo";
    return fail(files.error());
  }
  FolderIndex history{.path = path};
  for (IntervalFile& file : *files) {
    const ClockRange onwards{.since_ns = file.start_unix_ns};
    if (file.bytes != 0) history.intervals.push_back({std::move(file), onwards});
  }
  if (files->empty()) return std::nullopt;
  if (history.intervals.empty()) return fail(path + " has no data yet", "try again once the agent has run for a while");
  bound_by_names(history.intervals);
  history.held = {history.intervals.front().file.start_unix_ns, history.intervals.back().file.start_unix_ns + 1};
  for (size_t index = history.intervals.size(); index-- > 0;) {
    const IndexedInterval& interval = history.intervals[index];
    if (interval.by_name.until_ns <= history.held.until_ns) continue;
    const OpenedInterval opened = open_interval(interval, {});
    history.growing |= opened.growing;
    if (opened.recording) history.held.until_ns = std::max(history.held.until_ns, opened.span.until_ns);
  }
  return history;
}

std::vector<const IndexedInterval*> FolderIndex::choose(ClockRange range) const {
  // Names are rounded down to a millisecond, so a file may end that much later than they say.
  range.since_ns -= std::min(range.since_ns, kNsPerMs);
  std::vector<const IndexedInterval*> chosen;
  for (const IndexedInterval& interval : intervals) {
    if (interval.by_name.since_ns < range.until_ns && interval.by_name.until_ns > range.since_ns)
      chosen.push_back(&interval);
  }
  return chosen;
}

OpenedInterval open_interval(const IndexedInterval& interval, ClockRange range,
                             std::shared_ptr<ReadProgress> progress) {
  const std::string& path = interval.file.path;
  // This is asked first, so that a file that is finished while it is read does not seem cut short.
  OpenedInterval opened{.growing = is_locked_by_recorder(path)};
  const bool may_matter = !opened.growing && !is_empty(common_part(interval.by_name, range));
  Result<Recording> recording = Recording::open(path, std::move(progress));
  const Result<ClockRange> span = recording ? clock_span_of(*recording) : fail(recording.error());
  if (!span) {
    const bool gone = ::access(path.c_str(), F_OK) != 0 && errno == ENOENT;
    if (may_matter && !gone) opened.damage.push_back({span.error().message, "it is left out"});
    return opened;
  }
  if (may_matter) opened.damage = recording->survey().damage;
  opened.span = *span;
  if (!is_empty(common_part(*span, range))) opened.recording.emplace(std::move(*recording));
  return opened;
}

Status check_distinct_intervals(std::span<const FolderIndex> folders, std::span<const std::string> recordings) {
  if (folders.empty() || folders.size() + recordings.size() == 1) return {};
  std::map<std::string_view, std::string_view> holders;
  const auto add = [&](std::string_view file, std::string_view holder) -> Status {
    const auto [first, added] = holders.emplace(base_name(file), holder);
    if (added) return {};
    return fail_usage(fmt::format("{} and {} both hold {}", first->second, holder, first->first),
                      "leave out the copy, or its samples would count double");
  };
  for (const FolderIndex& folder : folders) {
    for (const IndexedInterval& interval : folder.intervals) PROF_TRY(add(interval.file.path, folder.path));
  }
  for (const std::string& path : recordings) {
    if (parse_interval_path(path)) PROF_TRY(add(path, path));
  }
  return {};
}

}  // namespace prof
