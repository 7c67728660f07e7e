// What each function cost in old recordings and in new ones, and which of the changes are beyond noise.
#pragma once

#include "analysis/filter.h"
#include "analysis/function_names.h"
#include "diff/biases.h"
#include "diff/noise.h"

namespace prof {

struct DiffOptions {
  std::string event;
  Filter code;            // its binaries and symbols, which apply once functions have been matched
  bool by_state = false;  // only some states of wall time were chosen
  bool per_second = false;
  std::optional<double> fail_above_percent;
  NameForm names = NameForm::Short;
};

struct FunctionChange {
  FunctionId function = 0;
  FunctionName name;
  CostChange self;
  CostChange total;  // the same, without call chains
  bool has_callees = false;
};

// A regression is a rise of the whole by more than `percent` that noise does not explain: the whole's rise is marked,
// or the marked changes in self cost add up to more than `percent` too.
struct RegressionGate {
  enum class Outcome : u8 { Passed, WithinNoise, Failed };
  double percent = 0;
  double limit = 0;  // that, as a cost
  Outcome outcome = Outcome::Passed;
};

struct Comparison {
  struct Side {
    std::vector<std::string> files;
    double exposure = 0;  // runs, or seconds
  };
  std::array<Side, 2> sides;  // old, new
  bool per_second = false;
  bool has_totals = false;
  bool complete = true;
  MatchedProfile matched;  // the old runs' events come first

  CostChange whole;
  std::vector<FunctionChange> functions;  // the marked first, then by the size of the change in self cost
  size_t comparisons = 0;
  std::optional<RegressionGate> gate;
  std::vector<DiffWarning> warnings;

  const Profile::Event& event() const { return matched.profile.events[0]; }
  bool knows_spread() const { return matched.profile.events.size() > 2; }
  const std::string& binary_of(const FunctionChange& row) const {
    return matched.profile.images[matched.profile.functions[row.function].image].name;
  }
};

// `runs` has at least one of each side, the old ones first.
Result<Comparison> compare_runs(std::span<DiffRun> runs, const DiffOptions& options);

}  // namespace prof
