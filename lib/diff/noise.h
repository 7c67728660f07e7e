// How large a change must be before chance is no explanation for it.
#pragma once

#include <array>
#include <vector>

#include "base/types.h"

namespace prof {

// The chance that a comparison of two alike sides marks anything. Half is spent on the whole, half on the functions.
inline constexpr double kFalseMarkChance = 0.05;
inline constexpr double kChanceForEach = kFalseMarkChance / 2;
// The equal parts of its time into which a side's only recording is divided.
inline constexpr u16 kDiffSlices = 10;

// What one run spent on one thing.
struct RunCost {
  u64 samples = 0;
  double period = 0;
  // The variance of `period` beyond that of samples of the run's usual weight, which heavier ones bring.
  double extra_variance = 0;
  // These two are parts of `period`, for MachineDrift.
  double clearing = 0;  // new pages
  std::array<double, kDiffSlices> by_slice{};
  bool operator==(const RunCost&) const = default;
};

struct RunScale {
  bool is_new = false;
  double exposure = 1;      // what its costs are divided by: 1, its seconds or its work, less what was not sampled
  double usual_period = 1;  // of a sample
};

struct CostChange {
  double before = 0;  // for each unit of exposure
  double after = 0;
  double noise = 0;  // the largest change in the same direction that would not be marked
  u64 samples_before = 0;
  u64 samples_after = 0;

  double amount() const { return after - before; }
  bool marked() const { return amount() > noise || -amount() > noise; }
};

// Where the runs are the parts of two ranges of time, a burst in one part is a change, and must not pass for noise.
// Each cost's spread is then that of the side on which it is lower.
enum class SpreadOf : u8 { BothSides, CheaperSide };

// Each "measure" is a span with a cost for each run.
class NoiseModel {
 public:
  using Measure = std::span<const RunCost>;

  // `compared` is all that will be judged as functions. `disjoint` shows how much functions vary from run to run.
  NoiseModel(std::span<const RunScale> runs, std::span<const Measure> compared, std::span<const Measure> disjoint,
             SpreadOf spread_of = SpreadOf::BothSides);

  CostChange judge_function(Measure measure) const;
  CostChange judge_whole(Measure measure) const;

  size_t comparisons() const { return comparisons_; }  // with enough samples to be marked

 private:
  struct Side {
    double runs = 0;
    double exposure = 0;
    double usual_period = 0;
  };
  struct Moments;

  Moments moments_of(Measure measure) const;
  void count_comparisons(std::span<const Measure> compared);
  void find_usual_spread(std::span<const Measure> disjoint);

  std::vector<RunScale> runs_;
  std::array<Side, 2> sides_;
  SpreadOf spread_of_;
  double freedom_ = 0;
  size_t comparisons_ = 1;
  double usual_spread_ = 0;  // of the median function beyond sampling error, as a fraction of its cost
  double whole_factor_ = 0;  // each of these multiplies a standard error
  double own_factor_ = 0;
};

}  // namespace prof
