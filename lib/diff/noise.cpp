// Sampling error is exact: if nothing changed, a function's samples are dealt to the two sides like tosses of a coin
// whose bias the sampling rates give. The run-to-run spread can only add to it.
//
// Two or three runs say too little about a function's own spread for a t-test among hundreds to mark anything. So a
// function is taken to vary at least as much as the median one does, and in return its own spread is trusted as if it
// came from more runs.
#include "diff/noise.h"

#include <algorithm>
#include <cmath>

#include "diff/distributions.h"

namespace prof {
namespace {

constexpr double kBorrowedFreedom = 6;
// In a run, on average. With fewer, sampling error hides any other spread.
constexpr double kSamplesToShowSpread = 30;

}  // namespace

struct NoiseModel::Moments {
  CostChange change;             // without noise
  double mean = 0;               // of all runs
  std::array<double, 2> step{};  // what one sample adds to a side's mean
  double trials = 0;             // the samples of that size which would give both means
  double run_variance = 0;       // of one run's cost, pooled over the sides
  double sampled_variance = 0;   // what sampling alone would make that
  double mean_square = 0;        // of the means that those two are about
  double error = 0;              // the standard error of the change, by the spread of the runs

  double chance_of_new() const { return step[0] / (step[0] + step[1]); }

  double sampling_noise(double tails) const {
    const size_t higher = change.amount() >= 0 ? 1 : 0;
    const double hits = binomial_critical(trials, higher == 1 ? chance_of_new() : 1 - chance_of_new(), tails / 2);
    return hits * step[higher] - std::max(0.0, trials - hits) * step[1 - higher];
  }
};

NoiseModel::NoiseModel(std::span<const RunScale> runs, std::span<const Measure> compared,
                       std::span<const Measure> disjoint, SpreadOf spread_of)
    : runs_(runs.begin(), runs.end()), spread_of_(spread_of), freedom_(static_cast<double>(runs.size()) - 2) {
  for (const RunScale& run : runs) {
    Side& side = sides_[run.is_new ? 1 : 0];
    side.runs += 1;
    side.exposure += run.exposure;
    side.usual_period += run.exposure * run.usual_period;
  }
  for (Side& side : sides_) side.usual_period /= side.exposure;
  if (spread_of == SpreadOf::CheaperSide) freedom_ = std::min(sides_[0].runs, sides_[1].runs) - 1;
  count_comparisons(compared);
  if (freedom_ == 0) return;
  find_usual_spread(disjoint);
  whole_factor_ = student_critical(freedom_, kChanceForEach);
  own_factor_ = student_critical(freedom_ + kBorrowedFreedom, kChanceForEach / static_cast<double>(comparisons_));
}

NoiseModel::Moments NoiseModel::moments_of(Measure measure) const {
  std::array<double, 2> sums{};
  double extra_variance = 0;
  Moments moments;
  for (size_t run = 0; run < runs_.size(); ++run) {
    sums[runs_[run].is_new ? 1 : 0] += measure[run].period;
    (runs_[run].is_new ? moments.change.samples_after : moments.change.samples_before) += measure[run].samples;
    extra_variance += measure[run].extra_variance;
  }
  const double sum = sums[0] + sums[1];
  const std::array means{sums[0] / sides_[0].exposure, sums[1] / sides_[1].exposure};
  moments.change.before = means[0];
  moments.change.after = means[1];
  moments.mean = sum / (sides_[0].exposure + sides_[1].exposure);
  // If nothing changed, heavy samples were as likely on the side that has none.
  const double extra_period = sum > 0 ? extra_variance / sum : 0;
  for (const size_t side : {0U, 1U}) {
    moments.step[side] = (sides_[side].usual_period + extra_period) / sides_[side].exposure;
    moments.trials += means[side] / moments.step[side];
  }
  if (freedom_ == 0) return moments;

  std::array<double, 2> squares{};
  for (size_t run = 0; run < runs_.size(); ++run) {
    const size_t side = runs_[run].is_new ? 1 : 0;
    squares[side] += std::pow(measure[run].period / runs_[run].exposure - means[side], 2);
  }
  if (spread_of_ == SpreadOf::CheaperSide) {
    const size_t side = means[1] < means[0] ? 1 : 0;
    moments.run_variance = squares[side] / (sides_[side].runs - 1);
    moments.sampled_variance = means[side] * moments.step[side] * sides_[side].runs;
    moments.mean_square = means[side] * means[side];
    moments.error = std::sqrt(moments.run_variance * (1 / sides_[0].runs + 1 / sides_[1].runs));
    return moments;
  }
  moments.run_variance = (squares[0] + squares[1]) / freedom_;
  double pooled = 0;
  double apart = 0;  // the larger where the side with fewer runs varies more
  for (const size_t side : {0U, 1U}) {
    const double runs = sides_[side].runs;
    pooled += moments.run_variance / runs;
    apart += (runs > 1 ? squares[side] / (runs - 1) : moments.run_variance) / runs;
    moments.sampled_variance += means[side] * moments.step[side] * runs * (runs - 1) / freedom_;
    moments.mean_square += means[side] * means[side] * (runs - 1) / freedom_;
  }
  moments.error = std::sqrt(std::max(pooled, apart));
  return moments;
}

// Tarone's form of Bonferroni's correction: what has too few samples ever to be marked need not be allowed for.
void NoiseModel::count_comparisons(std::span<const Measure> compared) {
  std::vector<double> least_tails;
  least_tails.reserve(compared.size());
  for (const Measure measure : compared) {
    const Moments moments = moments_of(measure);
    least_tails.push_back(2 * std::pow(std::min(moments.chance_of_new(), 1 - moments.chance_of_new()), moments.trials));
  }
  std::ranges::sort(least_tails);
  while (comparisons_ < least_tails.size() &&
         least_tails[comparisons_] <= kChanceForEach / static_cast<double>(comparisons_)) {
    ++comparisons_;
  }
}

void NoiseModel::find_usual_spread(std::span<const Measure> disjoint) {
  // The median of an estimated variance is under its mean, by this factor (Wilson and Hilferty).
  const double median_bias = std::pow(1 - 2 / (9 * freedom_), 3);
  std::vector<double> variances;
  for (const Measure measure : disjoint) {
    const Moments moments = moments_of(measure);
    if (moments.trials < kSamplesToShowSpread * static_cast<double>(runs_.size())) continue;
    if (moments.mean_square > 0)
      variances.push_back((moments.run_variance / median_bias - moments.sampled_variance) / moments.mean_square);
  }
  if (variances.empty()) return;
  std::ranges::sort(variances);
  const double median = (variances[variances.size() / 2] + variances[(variances.size() - 1) / 2]) / 2;
  // Where all functions vary together there is no such bias, and undoing it would overstate their spread.
  std::vector<RunCost> sum(runs_.size());
  for (const Measure measure : disjoint) {
    for (size_t run = 0; run < sum.size(); ++run) sum[run].period += measure[run].period;
  }
  const Moments whole = moments_of(sum);
  const double shared = std::max(0.0, whole.run_variance - whole.sampled_variance) / (whole.mean * whole.mean);
  usual_spread_ = std::sqrt(std::max({0.0, median * median_bias, median - shared * (1 / median_bias - 1)}));
}

CostChange NoiseModel::judge_function(Measure measure) const {
  const Moments moments = moments_of(measure);
  const double usual_error = usual_spread_ * moments.mean * std::sqrt(1 / sides_[0].runs + 1 / sides_[1].runs);
  // A slow run slows every function, so the usual spread may be known no better than the whole's.
  const double usual_noise = std::max(own_factor_, whole_factor_) * usual_error;
  const double sampling_noise = moments.sampling_noise(kChanceForEach / static_cast<double>(comparisons_));
  CostChange change = moments.change;
  change.noise = std::max(std::hypot(sampling_noise, usual_noise), own_factor_ * moments.error);
  return change;
}

CostChange NoiseModel::judge_whole(Measure measure) const {
  const Moments moments = moments_of(measure);
  CostChange change = moments.change;
  change.noise = std::max(moments.sampling_noise(kChanceForEach), whole_factor_ * moments.error);
  return change;
}

}  // namespace prof
