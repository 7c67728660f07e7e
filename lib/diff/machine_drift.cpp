// A busy neighbour slows every function, and a change to the program seldom does. So the functions vote on a factor
// that they share, and a cost may move by anything up to that factor without being marked.
//
// The machine's speed also changes during a run, and not for all functions alike. That shows in a function's share of
// each slice of the time, and in how far the votes scatter.
#include "diff/machine_drift.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "diff/distributions.h"

namespace prof {
namespace {

// scripts/diff_calibration.py measures what these are worth.
constexpr double kLargestSharedFactor = 1.8;
// How far the machine is taken to move one cost against the others, where there are enough to share a factor.
constexpr double kLeastOwnFactor = 1.2;
constexpr double kLargestOwnFactor = 1.7;
// A function's slices also differ because the program has phases, so no more than this share is put down to chance.
constexpr double kLargestSliceError = 0.1;
// A function that waits for memory strays much further from the shared factor than the usual one does.
constexpr double kStrayingFactor = 2;
// Interrupts and the state of the allocators move the kernel's functions by this share of the whole.
constexpr double kKernelDriftShare = 0.005;
constexpr double kLargestVoteVariance = 0.1;  // that of 20 samples a side
// Added to each vote's variance, so that no function outvotes the rest by its size.
constexpr double kVoteVarianceFloor = 0.01;
constexpr double kAgreeingErrors = 2;
constexpr size_t kLeastAgreeingVotes = 3;
constexpr double kDriftFreedom = 60;

// Of one function, or of several small ones.
struct Vote {
  double value = 0;     // the logarithm of its new cost over its old
  double variance = 0;  // from sampling
  double weight() const { return 1 / (variance + kVoteVarianceFloor); }
};

double quantile_of(std::vector<Vote> votes, double share) {
  std::ranges::sort(votes, {}, &Vote::value);
  double left = 0;
  for (const Vote& vote : votes) left += share * vote.weight();
  for (const Vote& vote : votes) {
    left -= vote.weight();
    if (left <= 0) return vote.value;
  }
  return votes.back().value;
}

std::vector<Vote> collect_votes(const Profile& profile, std::span<const RunScale> runs) {
  using Costs = std::array<double, 2>;
  std::vector<Costs> costs(profile.functions.size());
  for (const Profile::Entry& entry : profile.entries) {
    if (entry.state != ThreadState::Running) continue;
    costs[profile.frames_of(profile.locations_of(entry.stack)[0]).back().function][entry.event] +=
        static_cast<double>(entry.weight.period) / runs[entry.event].exposure;
  }
  // Small functions are pooled in an order that depends neither on their ids nor on how they changed.
  std::vector<std::pair<std::string_view, Costs>> named;
  for (FunctionId id = 0; id < costs.size(); ++id) {
    if (costs[id] != Costs{}) named.emplace_back(profile.functions[id].symbol, costs[id]);
  }
  std::ranges::sort(named);

  const Costs step{runs[0].usual_period / runs[0].exposure, runs[1].usual_period / runs[1].exposure};
  std::vector<Vote> votes;
  const auto cast = [&](const Costs& cost) {
    const double variance = 2 * (step[0] + step[1]) / (cost[0] + cost[1]);
    if (variance > kLargestVoteVariance) return false;
    votes.push_back({std::log((cost[1] + step[1] / 2) / (cost[0] + step[0] / 2)), variance});
    return true;
  };
  Costs pool{};
  for (const auto& [symbol, cost] : named) {
    if (cast(cost)) continue;
    pool = {pool[0] + cost[0], pool[1] + cost[1]};
    if (cast(pool)) pool = {};
  }
  return votes;
}

// Where most functions changed and the rest did not, the rest show the machine. So the search starts at the quartile
// that is nearer to no change, and settles in the middle of the votes that agree with it. Gives those.
std::vector<Vote> find_agreeing_votes(const std::vector<Vote>& votes) {
  constexpr int kRounds = 2;
  if (votes.empty()) return {};
  double shared = std::clamp(0.0, quantile_of(votes, 0.25), quantile_of(votes, 0.75));
  std::vector<Vote> agreeing;
  for (int round = 0; round < kRounds; ++round) {
    agreeing.clear();
    std::ranges::copy_if(votes, std::back_inserter(agreeing), [&](const Vote& vote) {
      return std::abs(vote.value - shared) * std::sqrt(vote.weight()) < kAgreeingErrors;
    });
    if (agreeing.size() < kLeastAgreeingVotes) return {};
    shared = quantile_of(agreeing, 0.5);
  }
  return agreeing;
}

// Beyond sampling error. The estimate is lowered by its own standard error, since few samples can fake a spread.
double spread_around(double shared, std::span<const Vote> votes) {
  double excess = 0;
  double weights = 0;
  double variance = 0;
  for (const Vote& vote : votes) {
    const double weight = vote.weight() * vote.weight();
    excess += weight * (std::pow(vote.value - shared, 2) - vote.variance);
    variance += 2 * std::pow(weight * vote.variance, 2);
    weights += weight;
  }
  return std::sqrt(std::max(0.0, excess - std::sqrt(variance)) / weights);
}

}  // namespace

bool depends_on_machine(const Profile::Event& event) {
  const Attr& attr = event.attr;
  if (event.traced || attr.type == PERF_TYPE_TRACEPOINT || attr.type == PERF_TYPE_BREAKPOINT) return false;
  if (attr.type == PERF_TYPE_SOFTWARE) return event.wall || event.timed_calls || is_clock(attr);
  // A hybrid CPU's type of core is in the upper half.
  const auto generic = static_cast<u32>(attr.config);
  return attr.type != PERF_TYPE_HARDWARE ||
         (generic != PERF_COUNT_HW_INSTRUCTIONS && generic != PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
}

bool clears_new_pages(const Profile::Function& function) {
  // The clearing may have been inlined into any of these.
  constexpr std::array<std::string_view, 4> kNames = {"clear_page", "kernel_init_pages", "post_alloc_hook",
                                                      "prep_new_page"};
  const auto is_in_name = [&](std::string_view name) { return function.symbol.find(name) != std::string::npos; };
  return function.in_kernel && std::ranges::any_of(kNames, is_in_name);
}

MachineDrift::MachineDrift(const Profile& profile, std::span<const RunScale> runs) : runs_{runs[0], runs[1]} {
  for (const Profile::Entry& entry : profile.entries) {
    slice_shares_[entry.event][entry.slice] +=
        static_cast<double>(entry.weight.period) /
        static_cast<double>(std::max<u64>(profile.events[entry.event].total.period, 1));
  }
  kernel_noise_ = kKernelDriftShare * static_cast<double>(profile.events[0].total.period) / runs[0].exposure;
  const std::vector<Vote> votes = find_agreeing_votes(collect_votes(profile, runs));
  if (votes.empty()) return;
  const double shared = quantile_of(votes, 0.5);
  if (std::abs(shared) > std::log(kLargestSharedFactor)) return;
  shared_factor_ = std::exp(shared);
  // The shared factor is itself an estimate, and that of a median.
  double precision = 0;
  const double own_spread = spread_around(shared, votes);
  for (const Vote& vote : votes) precision += 1 / (vote.variance + own_spread * own_spread);
  spread_ = std::sqrt(std::pow(kStrayingFactor * own_spread, 2) + std::numbers::pi / 2 / precision);
}

// The relative error that its slices show beyond sampling error, by how they differ from a steady share of the run.
double MachineDrift::slice_error(const RunCost& cost, size_t run) const {
  double squares = -cost.period * runs_[run].usual_period;
  for (size_t slice = 0; slice < kDiffSlices; ++slice)
    squares += std::pow(cost.by_slice[slice] - cost.period * slice_shares_[run][slice], 2);
  return squares <= 0 ? 0 : std::min(kLargestSliceError, std::sqrt(squares) / cost.period);
}

double MachineDrift::errors_for(double chance) { return student_critical(kDriftFreedom, chance); }

void MachineDrift::widen_noise(CostChange& change, NoiseModel::Measure measure, double errors) const {
  const double direction = change.amount() >= 0 ? 1 : -1;
  const double shift = change.before * (shared_factor_.value_or(1) - 1);
  const double clearing = measure[1].clearing / runs_[1].exposure - measure[0].clearing / runs_[0].exposure;
  const double error = std::hypot(spread_, slice_error(measure[0], 0), slice_error(measure[1], 1));
  const double factor = std::clamp(std::exp(errors * error), shared_factor_ ? kLeastOwnFactor : 1, kLargestOwnFactor);
  const double drift = change.before * (direction > 0 ? factor - 1 : 1 - 1 / factor);
  change.noise =
      std::max(0.0, direction * shift) + std::max(0.0, direction * clearing) + std::hypot(change.noise, drift);
}

}  // namespace prof
