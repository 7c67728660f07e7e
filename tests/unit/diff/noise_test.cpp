// How often simulated runs are marked, when nothing changed and when one function tripled.
#include "diff/noise.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "diff/distributions.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(Distributions, AgreeWithSumsAndTables) {
  EXPECT_NEAR(binomial_tail(8, 10, 0.5), 56.0 / 1024, 1e-12);
  EXPECT_NEAR(binomial_tail(1, 10, 0.2), 1 - std::pow(0.8, 10), 1e-12);
  EXPECT_NEAR(binomial_critical(10, 0.5, 56.0 / 1024), 8, 1e-6);
  EXPECT_NEAR(binomial_critical(3, 0.5, 1.0 / 1024), 10, 1e-9);
  EXPECT_NEAR((binomial_critical(4e10, 0.5, 0.025) - 2e10) / 1e5, 1.96, 0.001);
  EXPECT_NEAR(student_critical(1, 0.05), 12.706, 0.001);
  EXPECT_NEAR(student_critical(4, 0.01), 4.604, 0.001);
  EXPECT_NEAR(student_critical(1000, 0.001), 3.300, 0.001);
}

struct Simulation {
  const char* name;
  size_t old_runs = 1;
  size_t new_runs = 1;
  double samples = 3000;  // in an old run; the Nth function has 1/N of the first's
  size_t functions = 60;
  double new_rate = 1;       // as a multiple of the old
  double shared_spread = 0;  // of all functions together, from run to run
  double own_spread = 0;
  double wild_spread = 0;  // of the second function
  bool must_find = true;
  SpreadOf spread_of = SpreadOf::BothSides;
};

void PrintTo(const Simulation& simulation, std::ostream* out) { *out << simulation.name; }

// The standard's distributions differ between libraries, so these are drawn from the engine alone.
class RunSimulator {
 public:
  static constexpr size_t kTripled = 2;

  explicit RunSimulator(const Simulation& setting) : setting_(setting) {
    for (size_t run = 0; run < setting.old_runs + setting.new_runs; ++run) {
      const bool is_new = run >= setting.old_runs;
      scales_.push_back({is_new, 1, is_new ? 1000 / setting.new_rate : 1000});
    }
  }

  // Which functions are marked; the whole comes last.
  std::vector<bool> compare(double factor) {
    double harmonic = 0;
    for (size_t rank = 1; rank <= setting_.functions; ++rank) harmonic += 1 / static_cast<double>(rank);
    std::vector costs(setting_.functions, std::vector<RunCost>(scales_.size()));
    std::vector<RunCost> whole(scales_.size());
    for (size_t run = 0; run < scales_.size(); ++run) {
      const double shared = vary(setting_.shared_spread) * (scales_[run].is_new ? setting_.new_rate : 1);
      for (size_t id = 0; id < costs.size(); ++id) {
        const double own = vary(id == 1 ? std::max(setting_.wild_spread, setting_.own_spread) : setting_.own_spread);
        const double change = id == kTripled && scales_[run].is_new ? factor : 1;
        const double count = poisson(setting_.samples / harmonic / static_cast<double>(id + 1) * shared * own * change);
        costs[id][run] = {static_cast<u64>(count), count * scales_[run].usual_period};
        whole[run].period += costs[id][run].period;
      }
    }
    const std::vector<NoiseModel::Measure> measures(costs.begin(), costs.end());
    const NoiseModel model(scales_, measures, measures, setting_.spread_of);
    std::vector<bool> marks;
    marks.reserve(measures.size() + 1);
    for (const NoiseModel::Measure measure : measures) marks.push_back(model.judge_function(measure).marked());
    marks.push_back(model.judge_whole(whole).marked());
    return marks;
  }

 private:
  double uniform() { return (static_cast<double>(engine_()) + 0.5) / 4294967296.0; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }
  double vary(double spread) { return std::exp(spread * normal()); }
  double poisson(double mean) {
    if (mean > 100) return std::round(mean + std::sqrt(mean) * normal());
    double count = 0;
    double term = std::exp(-mean);
    for (double left = uniform() - term; left > 0; left -= term) term *= mean / ++count;
    return count;
  }

  Simulation setting_;
  std::vector<RunScale> scales_;
  std::mt19937 engine_{1};
};

class SimulatedRuns : public testing::TestWithParam<Simulation> {};

TEST_P(SimulatedRuns, MarkWhatTripledAndLittleElse) {
  constexpr int kComparisons = 200;
  RunSimulator simulator(GetParam());
  int false_alarms = 0;
  int found = 0;
  int with_others = 0;
  for (int comparison = 0; comparison < kComparisons; ++comparison) {
    false_alarms += std::ranges::count(simulator.compare(1), true) > 0 ? 1 : 0;
    std::vector<bool> marks = simulator.compare(3);
    found += marks[RunSimulator::kTripled] ? 1 : 0;
    marks[RunSimulator::kTripled] = marks.back() = false;
    with_others += std::ranges::count(marks, true) > 0 ? 1 : 0;
  }
  RecordProperty("rates", fmt::format("false {} found {} others {}", false_alarms, found, with_others));
  EXPECT_LE(false_alarms, kComparisons * kFalseMarkChance);
  EXPECT_LE(with_others, kComparisons * kFalseMarkChance);
  EXPECT_GE(found, GetParam().must_find ? kComparisons * 9 / 10 : 0);
}

INSTANTIATE_TEST_SUITE_P(
    Noise, SimulatedRuns,
    testing::Values(
        Simulation{.name = "one_a_side"}, Simulation{.name = "tenth_of_the_rate", .new_rate = 0.1},
        Simulation{.name = "few_samples", .samples = 40, .new_rate = 4, .must_find = false},
        Simulation{.name = "two_a_side", .old_runs = 2, .new_runs = 2, .shared_spread = 0.05, .own_spread = 0.03},
        Simulation{.name = "shared_spread",
                   .old_runs = 2,
                   .new_runs = 2,
                   .samples = 1e5,
                   .functions = 5,
                   .shared_spread = 0.05},
        Simulation{
            .name = "own_spread", .old_runs = 3, .new_runs = 3, .samples = 1e5, .functions = 30, .own_spread = 0.1},
        Simulation{.name = "one_wild", .old_runs = 3, .new_runs = 3, .shared_spread = 0.03, .wild_spread = 0.4},
        Simulation{.name = "parts_of_ranges",
                   .old_runs = 6,
                   .new_runs = 6,
                   .shared_spread = 0.1,
                   .own_spread = 0.05,
                   .spread_of = SpreadOf::CheaperSide},
        Simulation{
            .name = "sparse_ranges", .old_runs = 6, .new_runs = 6, .samples = 200, .spread_of = SpreadOf::CheaperSide},
        Simulation{.name = "five_and_one", .old_runs = 5, .shared_spread = 0.05, .own_spread = 0.03}),
    [](const auto& each) { return std::string(each.param.name); });

}  // namespace
}  // namespace prof
