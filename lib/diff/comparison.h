// What each function cost in old recordings and in new ones, and which of the changes are beyond noise.
#pragma once

#include "diff/biases.h"
#include "diff/noise.h"
#include "profile/filter.h"
#include "profile/function_names.h"

namespace prof {

struct DiffOptions {
  std::string event;
  Filter code;            // its binaries and symbols, which apply once functions have been matched
  bool by_state = false;  // only some states of wall time were chosen
  bool per_second = false;
  std::vector<double> work;  // by run, if known; with `per_second`, in each second
  std::optional<double> fail_above_percent;
  NameForm names = NameForm::Short;

  bool chooses_all() const { return !by_state && code.symbols.empty() && code.dsos.empty(); }
};

struct FunctionChange {
  FunctionId function = 0;
  FunctionName name;
  CostChange self;
  CostChange total;  // the same, without call chains
  bool has_callees = false;
};

struct RegressionGate {
  enum class Outcome : u8 { Passed, WithinNoise, Failed, Undecided };
  double percent = 0;
  double limit = 0;  // that, as a cost
  Outcome outcome = Outcome::Passed;
  Notice reason;  // if the figures do not speak for themselves
};

struct Comparison {
  struct Side {
    std::vector<std::string> files;
    std::vector<double> work;                     // of each, if given
    std::vector<std::optional<Coverage>> ranges;  // of each
    size_t parts = 0;                             // what the noise takes for runs: the files, or the parts of a range
    double exposure = 0;                          // what the sum of their periods is divided by
  };
  std::array<Side, 2> sides;  // old, new
  std::string_view per;       // what costs are for: a "run", a "second" or a "unit" of work
  bool has_totals = false;
  bool complete = true;
  MatchedProfile matched;  // the old runs' events come first

  CostChange whole;
  std::vector<FunctionChange> functions;  // the marked first, then by the size of the change in self cost
  size_t comparisons = 0;
  bool allows_for_drift = false;  // as MachineDrift has it
  std::optional<double> shared_factor;
  std::optional<RegressionGate> gate;
  std::vector<DiffWarning> warnings;

  const Profile::Event& event() const { return matched.profile.events[0]; }
  bool knows_spread() const { return sides[0].parts + sides[1].parts > 2; }
  bool has_parts() const { return sides[0].parts > sides[0].files.size(); }
  const std::string& binary_of(const FunctionChange& row) const {
    return matched.profile.images[matched.profile.functions[row.function].image].name;
  }
};

// `runs` has at least one of each side, the old ones first.
Result<Comparison> compare_runs(std::span<DiffRun> runs, const DiffOptions& options);

}  // namespace prof
