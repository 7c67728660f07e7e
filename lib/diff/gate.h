// The verdict of --fail-above.
#pragma once

#include "diff/comparison.h"

namespace prof {

// What the gate needs to know of the whole cost, beside Comparison::whole.
struct WholeEvidence {
  bool beyond_sampling = false;  // it would be marked on a machine whose speed never varies
  double least_rise = 0;         // wherever the missed samples would have fallen
  double most_rise = 0;
};

// Why the costs are not known to be for the same work, or why their sum says nothing. Empty if all is well.
std::optional<Notice> doubt_about_work(std::span<const DiffRun> runs, const DiffOptions& options);

// A regression is a rise of the whole by more than `percent` that noise does not explain: the whole's rise is marked,
// or the marked changes in self cost add up to more than `percent` too.
RegressionGate apply_gate(const Comparison& comparison, const WholeEvidence& evidence, std::span<const DiffRun> runs,
                          const DiffOptions& options, double percent);

}  // namespace prof
