// Differences between recordings that show as changes in cost, though the program is the same.
#pragma once

#include "diff/matching.h"

namespace prof {

struct DiffWarning {
  std::string_view kind;  // for scripts; the manual lists them
  Notice notice;
};

std::vector<DiffWarning> find_biases(std::span<const DiffRun> runs, CommonGround common, const MatchedProfile& matched,
                                     bool per_run);

}  // namespace prof
