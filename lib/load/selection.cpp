#include "load/selection.h"

#include "base/notice.h"
#include "base/units.h"
#include "load/load_profile.h"
#include "load/sum_history.h"
#include "profile/hybrid_events.h"
#include "profile/merge.h"
#include "profile/thread_states.h"
#include "profile/wait_purpose.h"
#include "quality/merged_quality.h"
#include "symbols/debuginfod.h"
#include "trace/trace_times.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

Result<std::vector<TimeRange>> resolve_times(const Recording& recording, const Selection& selection) {
  const TimeSelection& time = selection.time;
  if (time.side) {
    if (const auto episode = find_episode(recording)) return std::vector{range_of(*time.side, episode->firing.time_ns)};
    return fail(fmt::format("{} has no trigger to be before or after", recording.path()),
                "only the captures of 'prof record --trigger' have one; give --time START,STOP or a slice");
  }
  if (time.slices.empty()) return time.ranges;
  const bool only_trace = recording.survey().samples == 0 && !recording.aux_chunks().empty();
  const auto times = PROF_TRY(only_trace ? trace_times(recording, selection.load.symbols) : recording.sample_times());
  // Without timed samples any range will do: the loader says what is missing.
  return ranges_of(time.slices, times.value_or(TimeRange{0, 0}));
}

}  // namespace

Result<Notice> explain_no_samples(const Recording& recording, const LoadOptions& options) {
  const bool has_none = recording.survey().samples == 0;
  const bool chooses = !options.times.empty() || options.cpus;
  if (has_none && !recording.aux_chunks().empty()) return make_notice(NoticeKind::TraceGaveNothing, {chooses});
  if (has_none || !chooses) return make_notice(NoticeKind::NoSamples, {recording.path()});
  Notice notice = make_notice(NoticeKind::NoSampleChosen, {!options.times.empty(), options.cpus.has_value()});
  if (const auto times = options.times.empty() ? std::nullopt : PROF_TRY(recording.sample_times())) {
    notice.remedy = fmt::format("the samples run from {} to {}", format_timestamp(times->first_ns),
                                format_timestamp(times->last_ns));
  }
  return notice;
}

Result<double> chosen_seconds(const Recording& recording, const Selection& selection) {
  const std::optional<TimeRange> all = PROF_TRY(recording.sample_times());
  if (!all) return 0;
  std::vector<TimeRange> ranges = PROF_TRY(resolve_load_options(recording, selection)).times;
  if (ranges.empty()) ranges.push_back(*all);
  std::ranges::sort(ranges, {}, &TimeRange::first_ns);
  u64 sum_ns = 0;
  u64 counted_until = all->first_ns;
  for (const TimeRange& range : ranges) {
    const u64 first = std::max(range.first_ns, counted_until);
    const u64 last = std::min(range.last_ns, all->last_ns);
    if (last <= first) continue;
    sum_ns += last - first;
    counted_until = last;
  }
  return static_cast<double>(sum_ns) / static_cast<double>(kNsPerSecond);
}

Result<LoadOptions> resolve_load_options(const Recording& recording, const Selection& selection) {
  LoadOptions options = selection.load;
  options.times = PROF_TRY(resolve_times(recording, selection));
  if (selection.by_clock()) {
    const TimeRange within = PROF_TRY(on_sample_clock(recording, selection.clock_range()));
    if (options.times.empty()) options.times.emplace_back();
    for (TimeRange& range : options.times)
      range = {std::max(range.first_ns, within.first_ns), std::min(range.last_ns, within.last_ns)};
  }
  options.symbols.debuginfod = Debuginfod::from_environment();
  return options;
}

namespace {

Status check_wall_filters(const std::string& path, bool wall, const Filter& filter) {
  if (wall || (!filter.hide_idle && filter.states.empty())) return {};
  return fail(fmt::format("{} has no wall time, which {} needs", path, filter.hide_idle ? "--hide-idle" : "--state"),
              "record with --wall");
}

// Filters and judges a Profile, and leaves its stacks whole. `if_empty` says why it had no samples at all.
SelectedProfile narrow_profile(Profile profile, const Selection& selection, u64 kept_samples,
                               std::optional<Notice> if_empty) {
  const bool merge_failed = selection.merge_hybrid && !merge_hybrid_events(profile);
  if (selection.name_waits) name_waits(profile);
  Filtered filtered = apply_filter(profile, selection.filter);
  if (if_empty) filtered.unmatched.push_back(std::move(*if_empty));
  if (merge_failed) filtered.unmatched.push_back(make_notice(NoticeKind::NoHybridEvents));
  Quality quality = assess_quality(profile, kept_samples);
  return {.profile = std::move(profile),
          .unfiltered = std::move(filtered.totals_before),
          .notices = std::move(filtered.unmatched),
          .quality = std::move(quality),
          .idle_threads = filtered.idle_threads};
}

Result<SelectedProfile> select_from_one(const Recording& recording, const Selection& selection) {
  PROF_TRY(check_wall_filters(recording.path(), records_wall_time(recording), selection.filter));
  const bool wants_wakers = selection.wakers != WakerSide::None;
  if (wants_wakers && !records_wakers(recording))
    return fail(fmt::format("{} does not say who ended its waits", recording.path()), "record with --wall --wakers");
  const LoadOptions options = PROF_TRY(resolve_load_options(recording, selection));
  WakerStacks wakers;
  auto context = std::make_unique<ReadingContext>(recording, options.symbols);
  Profile profile = PROF_TRY(load_profile(*context, options, wants_wakers ? &wakers : nullptr));
  auto freeing = std::async(std::launch::async | std::launch::deferred,
                            [context = std::move(context)]() mutable { context.reset(); });
  recording.progress().enter(ReadProgress::Stage::Finishing);
  std::optional<Notice> if_empty;
  if (profile.entries.empty()) if_empty = PROF_TRY(explain_no_samples(recording, options));
  SelectedProfile selected =
      narrow_profile(std::move(profile), selection, recording.survey().samples, std::move(if_empty));
  selected.episode = find_episode(recording);
  if (selected.episode) selected.reclaim = find_reclaim(selected.profile);
  if (selection.max_stack) limit_stack_depth(selected.profile, *selection.max_stack);
  if (wants_wakers) join_wakers(selected.profile, wakers, selection.wakers);
  selected.freeing = std::move(freeing);
  if (options.symbols.debuginfod) selected.failed_downloads = options.symbols.debuginfod->notices();
  return selected;
}

// A folder is filtered and judged as one recording, so each warning is about the whole range. Empty if it has none of
// it.
Result<std::optional<SelectedProfile>> select_from_folder(const FolderIndex& folder, ClockRange range,
                                                          const Selection& selection, CoverageTally& tally,
                                                          ReadProgress& progress) {
  if (selection.wakers != WakerSide::None)
    return fail(fmt::format("{} does not say who ended its waits", folder.path), "record with --wall --wakers");
  HistorySum sum = PROF_TRY(sum_history(folder, range, selection, tally, progress));
  if (sum.profile.hosts.empty()) return std::nullopt;
  PROF_TRY(check_wall_filters(folder.path, has_wall_time(sum.profile), selection.filter));
  std::optional<Notice> if_empty;
  if (sum.profile.entries.empty())
    if_empty = make_notice(NoticeKind::NoSampleChosen, {true, selection.load.cpus.has_value()});
  SelectedProfile selected = narrow_profile(std::move(sum.profile), selection, sum.kept_samples, std::move(if_empty));
  if (selection.max_stack) limit_stack_depth(selected.profile, *selection.max_stack);
  selected.failed_downloads = std::move(sum.failed_downloads);
  return selected;
}

// Only one recording's own Profile is in memory at a time.
class SelectionMerger {
 public:
  // `times` are those of the part's samples, if known.
  void add(const std::string& file, SelectedProfile part, std::optional<TimeRange> times) {
    const std::vector<u32> events = profiles_.add(part.profile, file);
    qualities_.add(file, part.profile, part.quality, events, times);
    std::ranges::move(part.failed_downloads, std::back_inserter(sum_.failed_downloads));
    u64 samples = 0;
    for (size_t index = 0; index < events.size(); ++index) {
      if (events[index] >= sum_.unfiltered.size()) sum_.unfiltered.resize(events[index] + 1);
      sum_.unfiltered[events[index]] += part.unfiltered[index];
      samples += part.unfiltered[index].samples;
    }
    std::ranges::move(part.profile.damage, std::back_inserter(damage_));
    if (samples != 0) {
      keep_common_notices(unmatched_, part.notices);
    } else {
      for (Notice& notice : part.notices) {
        if (notice.kind != NoticeKind::NoSamples) notice.message.insert(0, file + ": ");
        sum_.notices.push_back(std::move(notice));
      }
    }
  }

  SelectedProfile finish() && {
    sum_.profile = std::move(profiles_).finish();
    sum_.profile.damage = std::move(damage_);
    sum_.quality = std::move(qualities_).finish(sum_.profile);
    if (unmatched_) {
      if (unmatched_->empty() && sum_.profile.entries.empty())
        unmatched_->push_back(make_notice(NoticeKind::FiltersLeaveNothing));
      sum_.notices.insert(sum_.notices.end(), unmatched_->begin(), unmatched_->end());
    }
    return std::move(sum_);
  }

 private:
  ProfileMerger profiles_{{.keep_slices = true}};
  QualityMerger qualities_;
  SelectedProfile sum_;
  std::vector<Notice> damage_;
  std::optional<std::vector<Notice>> unmatched_;
};

// Folders alone have known ends, which a growing one must not pass while it is read.
ClockRange range_to_read(const RecordingFiles& files, const Selection& selection) {
  std::optional<ClockRange> held;
  for (const FolderIndex& folder : files.folders) widen(held, folder.held);
  if (!files.only_folders || !held) return selection.clock_range();
  return {selection.since_unix_ns.value_or(held->since_ns), selection.until_unix_ns.value_or(held->until_ns)};
}

// Those that are not in folders.
Status visit_plain_recordings(const RecordingFiles& files, const std::function<Status(const Recording&)>& visit) {
  if (!files.only_folders) PROF_TRY(visit(files.first));
  for (const std::string& path : files.others) PROF_TRY(visit(PROF_TRY(files.open(path))));
  return {};
}

}  // namespace

Result<SelectedProfile> load_selection(const RecordingFiles& files, const Selection& selection) {
  const bool by_clock = selection.by_clock() || !files.folders.empty();
  const bool several = files.count() > 1;
  const ClockRange range = range_to_read(files, selection);
  Selection each = selection;
  // Machines share only the wall clock, and not every recording has that.
  if (several && !files.only_folders) each.load.slices = 1;
  CoverageTally tally(selection.clock_range());
  SelectionMerger merger;
  SelectedProfile selected;
  const auto add = [&](const std::string& path, SelectedProfile part, std::optional<TimeRange> times) {
    several ? merger.add(path, std::move(part), times) : void(selected = std::move(part));
  };
  PROF_TRY(visit_plain_recordings(files, [&](const Recording& recording) -> Status {
    if (by_clock) PROF_TRY(tally.add_recording(recording));
    add(recording.path(), PROF_TRY(select_from_one(recording, each)), recording.metadata().sample_times);
    return {};
  }));
  for (const FolderIndex& folder : files.folders) {
    std::optional<SelectedProfile> part =
        PROF_TRY(select_from_folder(folder, range, each, tally, files.first.progress()));
    const ClockRange held = common_part(folder.held, range);
    if (part) add(folder.path, std::move(*part), TimeRange{held.since_ns, held.until_ns - 1});
  }
  std::optional<Coverage> coverage;
  if (by_clock) coverage = PROF_TRY(tally.finish(range, clock_ns(CLOCK_REALTIME)));
  if (several) selected = std::move(merger).finish();
  selected.coverage = std::move(coverage);

  Profile& profile = selected.profile;
  std::ranges::move(tally.damage(), std::back_inserter(profile.damage));
  if (files.only_folders && each.load.slices > 1) {
    profile.slices = each.load.slices;
    profile.times = {range.since_ns, range.until_ns};
  } else if (by_clock && profile.slices > 1) {
    const u64 lead_ns = wall_clock_lead(files.first);
    profile.times = {profile.times.first_ns + lead_ns, profile.times.last_ns + lead_ns};
  }
  return selected;
}

Result<VisitedRecordings> visit_recordings(const RecordingFiles& files, const Selection& selection,
                                           const std::function<Status(const Recording& each)>& visit) {
  const bool by_clock = selection.by_clock() || !files.folders.empty();
  const ClockRange range = selection.clock_range();
  CoverageTally tally(range);
  VisitedRecordings visited;
  PROF_TRY(visit_plain_recordings(files, [&](const Recording& recording) -> Status {
    if (by_clock) PROF_TRY(tally.add_recording(recording));
    std::ranges::copy(recording.survey().damage, std::back_inserter(visited.damage));
    return visit(recording);
  }));
  for (const FolderIndex& folder : files.folders) {
    tally.add_folder(folder);
    for (const IndexedInterval* interval : folder.choose(range)) {
      const OpenedInterval opened = open_interval(*interval, range);
      tally.add_interval(*interval, opened);
      if (opened.recording) PROF_TRY(visit(*opened.recording));
    }
  }
  if (by_clock) visited.coverage = PROF_TRY(tally.finish(range, clock_ns(CLOCK_REALTIME)));
  std::ranges::move(tally.damage(), std::back_inserter(visited.damage));
  return visited;
}

Result<Recording> open_last_interval(std::span<const FolderIndex> folders, ClockRange range,
                                     const std::shared_ptr<ReadProgress>& progress) {
  CoverageTally tally(range);
  for (const FolderIndex& folder : folders) {
    tally.add_folder(folder);
    const std::vector<const IndexedInterval*> chosen = folder.choose(range);
    for (size_t index = chosen.size(); index-- > 0;) {
      const IndexedInterval* interval = chosen[index];
      OpenedInterval opened = open_interval(*interval, range, progress);
      if (opened.recording) return std::move(*opened.recording);
      tally.add_interval(*interval, opened);
    }
  }
  return tally.explain_no_data(clock_ns(CLOCK_REALTIME));
}

void keep_common_notices(std::optional<std::vector<Notice>>& common, const std::vector<Notice>& notices) {
  if (!common) common = notices;
  std::erase_if(*common, [&](const Notice& one) {
    return std::ranges::none_of(
        notices, [&](const Notice& other) { return other.kind == one.kind && other.figures == one.figures; });
  });
}

}  // namespace prof
