#include "load/selection.h"

#include "base/notice.h"
#include "base/units.h"
#include "load/load_profile.h"
#include "profile/hybrid_events.h"
#include "profile/merge.h"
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
  options.symbols.debuginfod = Debuginfod::from_environment();
  return options;
}

namespace {

Result<SelectedProfile> select_from_one(const Recording& recording, const Selection& selection) {
  const bool wall = records_wall_time(recording);
  if (!wall && (selection.filter.hide_idle || !selection.filter.states.empty())) {
    return fail(fmt::format("{} has no wall time, which {} needs", recording.path(),
                            selection.filter.hide_idle ? "--hide-idle" : "--state"),
                "record with --wall");
  }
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
  const bool merge_failed = selection.merge_hybrid && !merge_hybrid_events(profile);
  const bool empty = profile.entries.empty();
  if (selection.name_waits) name_waits(profile);
  Filtered filtered = apply_filter(profile, selection.filter);
  if (empty) filtered.unmatched.push_back(PROF_TRY(explain_no_samples(recording, options)));
  if (merge_failed) filtered.unmatched.push_back(make_notice(NoticeKind::NoHybridEvents));
  Quality quality = assess_quality(profile, recording.survey().samples);
  std::optional<Episode> episode = find_episode(recording);
  Reclaim reclaim = episode ? find_reclaim(profile) : Reclaim();
  if (selection.max_stack) limit_stack_depth(profile, *selection.max_stack);
  if (wants_wakers) join_wakers(profile, wakers, selection.wakers);
  return SelectedProfile{std::move(profile),
                         std::move(filtered.totals_before),
                         std::move(filtered.unmatched),
                         std::move(quality),
                         std::move(episode),
                         std::move(reclaim),
                         std::move(freeing),
                         filtered.idle_threads,
                         options.symbols.debuginfod ? options.symbols.debuginfod->notices() : std::vector<Notice>()};
}

// Only one recording's own Profile is in memory at a time.
class SelectionMerger {
 public:
  // Machines do not share a clock, so their samples are not told apart by time.
  explicit SelectionMerger(Selection selection) : selection_(std::move(selection)) { selection_.load.slices = 1; }

  Status add(const Recording& recording) {
    const std::string& file = recording.path();
    SelectedProfile part = PROF_TRY(select_from_one(recording, selection_));
    const std::vector<u32> events = profiles_.add(part.profile, file);
    qualities_.add(file, part.profile, part.quality, events, recording.metadata().sample_times);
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
    return {};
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
  Selection selection_;
  ProfileMerger profiles_;
  QualityMerger qualities_;
  SelectedProfile sum_;
  std::vector<Notice> damage_;
  std::optional<std::vector<Notice>> unmatched_;
};

}  // namespace

Result<SelectedProfile> load_selection(const RecordingFiles& files, const Selection& selection) {
  if (files.others.empty()) return select_from_one(files.first, selection);
  SelectionMerger merger(selection);
  PROF_TRY(merger.add(files.first));
  for (const std::string& path : files.others) PROF_TRY(merger.add(PROF_TRY(files.open(path))));
  return std::move(merger).finish();
}

void keep_common_notices(std::optional<std::vector<Notice>>& common, const std::vector<Notice>& notices) {
  if (!common) common = notices;
  std::erase_if(*common, [&](const Notice& one) {
    return std::ranges::none_of(
        notices, [&](const Notice& other) { return other.kind == one.kind && other.figures == one.figures; });
  });
}

}  // namespace prof
