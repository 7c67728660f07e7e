// The recordings that a command was given, and what its flags chose in them.
#pragma once

#include "load/selection.h"

namespace prof {

struct ProfileInput : Selection {
  std::string path = "perf.data";
  bool path_given = false;
  bool merges = false;                  // set, before its flags are declared, by a command that takes several files
  std::vector<std::string> more_paths;  // those after the first
  std::string since_text;               // as typed; open_input() works them out
  std::string until_text;
  std::vector<FolderIndex> folders;  // those of the paths that open_input() found to be an agent's
};

// On a terminal, a long read shows its progress from here until the output starts.
Result<Recording> open_recording(const std::string& path);

// Finds the folders among the paths and settles the range of clock time. Opens the first of the other paths or, if
// there is none, a folder's last interval in the range.
Result<Recording> open_input(ProfileInput& input);
inline bool reads_folder(const ProfileInput& input) { return !input.folders.empty(); }

// For a command that merges: takes the operands as more files, and checks that all exist and none is given twice.
Status complete_paths(ProfileInput& input, std::span<const std::string> operands);
// Refuses several -i files, and after open_input() a folder, for `what`, such as "--header".
Status require_one_recording(const ProfileInput& input, std::string_view what);
// Refuses an output that is one of the -i files.
Status refuse_to_replace_input(const ProfileInput& input, const std::string& output);

// For both, `recording` is what open_input() gave. The others are opened in turn.
Result<SelectedProfile> load_selection(const Recording& recording, const ProfileInput& input);
Result<VisitedRecordings> for_each_recording(const Recording& recording, const ProfileInput& input,
                                             const std::function<Status(const Recording& each)>& visit);

// On standard error, for an output that has no place for it.
void tell_coverage(const std::optional<Coverage>& coverage);

// Tells of any damage, and gives the exit status of a command that has printed its results.
int finish_reading(std::span<const Notice> damage);

}  // namespace prof
