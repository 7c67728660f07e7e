#include "prof/profile_input.h"

#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "prof/command.h"
#include "prof/progress_line.h"
#include "profile/hybrid_events.h"
#include "profile/merge.h"
#include "quality/merged_quality.h"
#include "samples/reading_context.h"
#include "symbols/debuginfod.h"
#include "trace/trace_times.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

std::vector<std::string> all_paths(const ProfileInput& input) {
  std::vector<std::string> paths{input.path};
  paths.insert(paths.end(), input.more_paths.begin(), input.more_paths.end());
  return paths;
}

std::optional<std::pair<dev_t, ino_t>> identify_input(const std::string& path) {
  struct stat status = {};
  if ((path == "-" ? ::fstat(STDIN_FILENO, &status) : ::stat(path.c_str(), &status)) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

Result<std::vector<TimeRange>> resolve_times(const Recording& recording, const ProfileInput& input) {
  const TimeSelection& selection = input.time;
  if (selection.side) {
    if (const auto episode = find_episode(recording))
      return std::vector{range_of(*selection.side, episode->firing.time_ns)};
    return fail(fmt::format("{} has no trigger to be before or after", recording.path()),
                "only the captures of 'prof record --trigger' have one; give --time START,STOP or a slice");
  }
  if (selection.slices.empty()) return selection.ranges;
  const bool only_trace = recording.survey().samples == 0 && !recording.aux_chunks().empty();
  const auto times = PROF_TRY(only_trace ? trace_times(recording, input.load.symbols) : recording.sample_times());
  // Without timed samples any range will do: the loader says what is missing.
  return ranges_of(selection.slices, times.value_or(TimeRange{0, 0}));
}

}  // namespace

Result<Notice> explain_no_samples(const Recording& recording, const LoadOptions& options) {
  if (recording.survey().samples == 0 && !recording.aux_chunks().empty()) {
    return Notice{options.times.empty() && !options.cpus ? "the trace gave no samples"
                                                         : "the trace has nothing at that time or on those CPUs"};
  }
  if (recording.survey().samples == 0 || (options.times.empty() && !options.cpus)) {
    return Notice{fmt::format("{} has no samples", recording.path()),
                  "the target may have been idle, or ended too soon: record for longer, or at a higher rate (-F)"};
  }
  Notice notice{fmt::format("no sample was taken {}", options.times.empty() ? "on those CPUs"
                                                      : options.cpus        ? "at that time on those CPUs"
                                                                            : "at that time")};
  if (const auto times = options.times.empty() ? std::nullopt : PROF_TRY(recording.sample_times())) {
    notice.remedy = fmt::format("the samples run from {} to {}", format_timestamp(times->first_ns),
                                format_timestamp(times->last_ns));
  }
  return notice;
}

Result<Recording> open_recording(const std::string& path) {
  const auto progress = std::make_shared<ReadProgress>();
  show_progress(progress, path == "-");
  return Recording::open(path, progress);
}

Status complete_paths(ProfileInput& input, std::span<const std::string> operands) {
  if (!operands.empty() && !input.path_given) {
    return fail_usage(fmt::format("this command takes no operand, but got '{}'", operands[0]),
                      "name recordings with -i");
  }
  input.more_paths.insert(input.more_paths.end(), operands.begin(), operands.end());
  if (input.more_paths.empty()) return {};
  std::map<std::pair<dev_t, ino_t>, std::string> seen;
  for (const std::string& path : all_paths(input)) {
    const auto identity = identify_input(path);
    if (!identity || (path != "-" && ::access(path.c_str(), R_OK) != 0)) {
      const int error = errno;
      return fail_errno(error, "cannot open " + path);
    }
    if (const auto [first, added] = seen.emplace(*identity, path); !added) {
      return fail_usage(first->second == path ? path + " is given twice"
                                              : fmt::format("{} and {} are the same file", first->second, path),
                        "name it once, or its samples would count double");
    }
  }
  return {};
}

Status require_one_recording(const ProfileInput& input, std::string_view what) {
  if (input.more_paths.empty()) return {};
  return fail_usage(fmt::format("{} is for one recording, and -i names {}", what, input.more_paths.size() + 1),
                    "run it for each of them");
}

Status refuse_to_replace_input(const ProfileInput& input, const std::string& output) {
  const auto target = output == "-" ? std::nullopt : identify_input(output);
  const auto is_target = [&](const std::string& path) { return identify_input(path) == target; };
  if (!target || std::ranges::none_of(all_paths(input), is_target)) return {};
  return fail_usage(output + " is the recording itself", "name another file");
}

Result<LoadOptions> resolve_load_options(const Recording& recording, const ProfileInput& input) {
  LoadOptions options = input.load;
  options.times = PROF_TRY(resolve_times(recording, input));
  options.symbols.debuginfod = Debuginfod::from_environment();
  return options;
}

namespace {

Result<SelectedProfile> select_from_one(const Recording& recording, const ProfileInput& input) {
  const bool wall = records_wall_time(recording);
  if (!wall && (input.filter.hide_idle || !input.filter.states.empty())) {
    return fail(fmt::format("{} has no wall time, which {} needs", recording.path(),
                            input.filter.hide_idle ? "--hide-idle" : "--state"),
                "record with --wall");
  }
  const LoadOptions options = PROF_TRY(resolve_load_options(recording, input));
  auto context = std::make_unique<ReadingContext>(recording, options.symbols);
  Profile profile = PROF_TRY(load_profile(*context, options));
  auto freeing = std::async(std::launch::async | std::launch::deferred,
                            [context = std::move(context)]() mutable { context.reset(); });
  recording.progress().enter(ReadProgress::Stage::Finishing);
  if (options.symbols.debuginfod) tell(options.symbols.debuginfod->notices());
  const bool merge_failed = input.merge_hybrid && !merge_hybrid_events(profile);
  const bool empty = profile.entries.empty();
  Filtered filtered = apply_filter(profile, input.filter);
  if (empty) filtered.unmatched.push_back(PROF_TRY(explain_no_samples(recording, options)));
  if (merge_failed) filtered.unmatched.push_back({"--hybrid-merge found no event recorded on several types of core"});
  Quality quality = assess_quality(profile, recording.survey().samples);
  std::optional<Episode> episode = find_episode(recording);
  Reclaim reclaim = episode ? find_reclaim(profile) : Reclaim();
  if (input.max_stack) limit_stack_depth(profile, *input.max_stack);
  return SelectedProfile{std::move(profile),
                         std::move(filtered.totals_before),
                         std::move(filtered.unmatched),
                         std::move(quality),
                         std::move(episode),
                         std::move(reclaim),
                         std::move(freeing),
                         filtered.idle_threads};
}

// Only one recording's own Profile is in memory at a time.
class SelectionMerger {
 public:
  // Machines do not share a clock, so their samples are not told apart by time.
  explicit SelectionMerger(ProfileInput input) : input_(std::move(input)) { input_.load.slices = 1; }

  Status add(const Recording& recording) {
    const std::string& file = recording.path();
    Result<SelectedProfile> part = select_from_one(recording, input_);
    if (!part) {
      part.error().message = said_of_file(file, part.error().message);
      return fail(part.error());
    }
    const std::vector<u32> events = profiles_.add(part->profile, file);
    qualities_.add(file, part->profile, part->quality, events, recording.metadata().sample_times);
    u64 samples = 0;
    for (size_t index = 0; index < events.size(); ++index) {
      if (events[index] >= sum_.unfiltered.size()) sum_.unfiltered.resize(events[index] + 1);
      sum_.unfiltered[events[index]] += part->unfiltered[index];
      samples += part->unfiltered[index].samples;
    }
    for (const Notice& notice : part->profile.damage)
      damage_.push_back({said_of_file(file, notice.message), notice.remedy});
    if (samples != 0) {
      keep_common_notices(unmatched_, part->notices);
    } else {
      for (const Notice& notice : part->notices)
        sum_.notices.push_back({said_of_file(file, notice.message), notice.remedy});
    }
    return {};
  }

  SelectedProfile finish() && {
    sum_.profile = std::move(profiles_).finish();
    sum_.profile.damage = std::move(damage_);
    sum_.quality = std::move(qualities_).finish(sum_.profile);
    if (unmatched_) {
      if (unmatched_->empty() && sum_.profile.entries.empty())
        unmatched_->push_back({"no sample matches all of the filters at once"});
      sum_.notices.insert(sum_.notices.end(), unmatched_->begin(), unmatched_->end());
    }
    return std::move(sum_);
  }

 private:
  ProfileInput input_;
  ProfileMerger profiles_;
  QualityMerger qualities_;
  SelectedProfile sum_;
  std::vector<Notice> damage_;
  std::optional<std::vector<Notice>> unmatched_;
};

}  // namespace

Result<SelectedProfile> load_selection(const Recording& recording, const ProfileInput& input) {
  if (input.more_paths.empty()) return select_from_one(recording, input);
  SelectionMerger merger(input);
  PROF_TRY(merger.add(recording));
  for (const std::string& path : input.more_paths) PROF_TRY(merger.add(PROF_TRY(open_recording(path))));
  return std::move(merger).finish();
}

void keep_common_notices(std::optional<std::vector<Notice>>& common, const std::vector<Notice>& notices) {
  if (!common) common = notices;
  std::erase_if(*common,
                [&](const Notice& one) { return std::ranges::count(notices, one.message, &Notice::message) == 0; });
}

int finish_reading(std::span<const Notice> damage) {
  end_progress();
  tell(damage);
  return damage.empty() ? 0 : kExitDamagedInput;
}

}  // namespace prof
