// Decides which functions of several recordings are the same one, and restates the recordings in those terms.
#pragma once

#include <array>

#include "diff/diff_run.h"

namespace prof {

// What some runs have and others lack is left out of all, or it would show as a change.
struct CommonGround {
  bool callers = true;
  bool kernel = true;
  bool user = true;
};

CommonGround common_ground(std::span<const DiffRun> runs);

enum class Presence : u8 { Absent, Inlined, Real };

struct MatchedProfile {
  struct Function {
    std::array<Presence, 2> presence{};  // in the old and the new samples
    std::string old_name;                // if it had other parameters, or another place in its script
  };
  // Event N is run N's. A location's last frame is the function that its samples count for, which is an inlined one
  // where the builds differ and some run has it as a real function.
  Profile profile;
  std::vector<Function> functions;
  std::vector<std::vector<std::string>> image_aliases;  // the names and paths that each image has in the runs
  std::vector<std::string> pooled_binaries;             // that only one side has names for
};

MatchedProfile match_runs(std::span<const DiffRun> runs, CommonGround common);

}  // namespace prof
