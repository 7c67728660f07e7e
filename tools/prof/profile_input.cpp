#include "prof/profile_input.h"

#include "prof/command.h"
#include "prof/progress_line.h"

namespace prof {
namespace {

std::vector<std::string> all_paths(const ProfileInput& input) {
  std::vector<std::string> paths{input.path};
  paths.insert(paths.end(), input.more_paths.begin(), input.more_paths.end());
  return paths;
}

}  // namespace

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
  if (input.more_paths.empty()) return {};
  return fail_usage(fmt::format("{} is for one recording, and -i names {}", what, input.more_paths.size() + 1),
                    "run it for each of them");
}

Status refuse_to_replace_input(const ProfileInput& input, const std::string& output) {
  if (output == "-" || !is_one_of_files(output, all_paths(input))) return {};
  return fail_usage(output + " is the recording itself", "name another file");
}

Result<SelectedProfile> load_selection(const Recording& recording, const ProfileInput& input) {
  SelectedProfile selected = PROF_TRY(load_selection({recording, input.more_paths, open_recording}, input));
  tell(selected.failed_downloads);
  return selected;
}

int finish_reading(std::span<const Notice> damage) {
  end_progress();
  tell(damage);
  return damage.empty() ? 0 : kExitDamagedInput;
}

}  // namespace prof
