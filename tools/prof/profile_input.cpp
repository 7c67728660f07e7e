#include "prof/profile_input.h"

#include "base/text.h"
#include "base/units.h"
#include "load/coverage_tally.h"
#include "prof/command.h"
#include "prof/progress_line.h"

namespace prof {
namespace {

std::vector<std::string> all_paths(const ProfileInput& input) {
  std::vector<std::string> paths{input.path};
  paths.insert(paths.end(), input.more_paths.begin(), input.more_paths.end());
  return paths;
}

std::vector<std::string> plain_paths(const ProfileInput& input) {
  std::vector<std::string> paths = all_paths(input);
  std::erase_if(
      paths, [&](const std::string& path) { return std::ranges::count(input.folders, path, &FolderIndex::path) != 0; });
  return paths;
}

RecordingFiles files_of(const Recording& recording, std::span<const std::string> plain, const ProfileInput& input) {
  return {recording, plain.subspan(plain.empty() ? 0 : 1), open_recording, input.folders, plain.empty()};
}

// A time without a date is looked for in the data, of which only the folders and the first recording are known yet.
Status settle_clock_range(ProfileInput& input, const Recording* first) {
  if (input.since_text.empty() && input.until_text.empty()) return {};
  const u64 now_ns = clock_ns(CLOCK_REALTIME);
  std::optional<ClockRange> data;
  if (first != nullptr) data = PROF_TRY(clock_span_of(*first));
  for (const FolderIndex& folder : input.folders)
    widen(data, {folder.held.since_ns, std::max(folder.held.until_ns, folder.growing ? now_ns : 0)});
  const ClockRange range = PROF_TRY(parse_clock_range(input.since_text, input.until_text, now_ns, data));
  if (!input.since_text.empty()) input.since_unix_ns = range.since_ns;
  if (!input.until_text.empty()) input.until_unix_ns = range.until_ns;
  return {};
}

}  // namespace

Result<Recording> open_input(ProfileInput& input) {
  input.folders.clear();
  for (const std::string& path : all_paths(input)) {
    if (std::optional<FolderIndex> folder = PROF_TRY(FolderIndex::open(path)))
      input.folders.push_back(std::move(*folder));
  }
  if (reads_folder(input) && (input.time.side || !input.time.slices.empty() || !input.time.ranges.empty())) {
    return fail_usage(fmt::format("--time is for single recordings, and {} is a folder", input.folders[0].path),
                      "choose a part of it with --since and --until");
  }
  const std::vector<std::string> plain = plain_paths(input);
  PROF_TRY(check_distinct_intervals(input.folders, plain));
  if (plain.empty()) {
    PROF_TRY(settle_clock_range(input, nullptr));
    const auto progress = std::make_shared<ReadProgress>();
    show_progress(progress, false);
    return open_last_interval(input.folders, input.clock_range(), progress);
  }
  Recording first = PROF_TRY(open_recording(plain[0]));
  PROF_TRY(settle_clock_range(input, &first));
  if (input.by_clock() && input.more_paths.empty()) {
    CoverageTally tally(input.clock_range());
    PROF_TRY(tally.add_recording(first));
    PROF_TRY(tally.finish(input.clock_range(), clock_ns(CLOCK_REALTIME)));
  }
  return first;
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
  return check_distinct_files(all_paths(input));
}

Status require_one_recording(const ProfileInput& input, std::string_view what) {
  if (reads_folder(input)) {
    return fail_usage(fmt::format("{} is for one recording, and {} is a folder of them", what, input.folders[0].path),
                      "name one of its files with -i");
  }
  if (input.more_paths.empty()) return {};
  return fail_usage(fmt::format("{} is for one recording, and -i names {}", what, input.more_paths.size() + 1),
                    "run it for each of them");
}

Status refuse_to_replace_input(const ProfileInput& input, const std::string& output) {
  if (parse_interval_path(output))
    return fail_usage(fmt::format("{} is the name of an agent's recording", base_name(output)), "name another file");
  if (output == "-" || !is_one_of_files(output, all_paths(input))) return {};
  return fail_usage(output + " is the recording itself", "name another file");
}

Result<SelectedProfile> load_selection(const Recording& recording, const ProfileInput& input) {
  const std::vector<std::string> plain = plain_paths(input);
  SelectedProfile selected = PROF_TRY(load_selection(files_of(recording, plain, input), input));
  tell(selected.failed_downloads);
  return selected;
}

Result<VisitedRecordings> for_each_recording(const Recording& recording, const ProfileInput& input,
                                             const std::function<Status(const Recording& each)>& visit) {
  const std::vector<std::string> plain = plain_paths(input);
  return visit_recordings(files_of(recording, plain, input), input, visit);
}

void tell_coverage(const std::optional<Coverage>& coverage) {
  if (!coverage) return;
  for (std::string& line : describe_coverage(*coverage)) tell(Notice{std::move(line)});
}

int finish_reading(std::span<const Notice> damage) {
  end_progress();
  tell(damage);
  return damage.empty() ? 0 : kExitDamagedInput;
}

}  // namespace prof
