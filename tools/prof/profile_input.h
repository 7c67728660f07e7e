// The recordings that a command was given, and what its flags chose in them.
#pragma once

#include "load/selection.h"

namespace prof {

struct ProfileInput : Selection {
  std::string path = "perf.data";
  bool path_given = false;
  bool merges = false;                  // set, before its flags are declared, by a command that takes several files
  std::vector<std::string> more_paths;  // those after the first
};

// On a terminal, a long read shows its progress from here until the output starts.
Result<Recording> open_recording(const std::string& path);

// For a command that merges: takes the operands as more files, and checks that all exist and none is given twice.
Status complete_paths(ProfileInput& input, std::span<const std::string> operands);
// Refuses several -i files for `what`, such as "--header".
Status require_one_recording(const ProfileInput& input, std::string_view what);
// Refuses an output that is one of the -i files.
Status refuse_to_replace_input(const ProfileInput& input, const std::string& output);

// `recording` is that of `input.path`. Those of `input.more_paths` are opened in turn and merged with it.
Result<SelectedProfile> load_selection(const Recording& recording, const ProfileInput& input);

// Tells of any damage, and gives the exit status of a command that has printed its results.
int finish_reading(std::span<const Notice> damage);

}  // namespace prof
