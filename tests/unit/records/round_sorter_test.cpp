#include "records/round_sorter.h"

#include <numeric>
#include <random>

#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(RoundSorter, GivesAStableSortAndHoldsNothingBackLongerThanItMust) {
  for (u64 seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    const u64 disorder = 1 + random() % 200;
    std::vector<u64> times(random() % 400);
    for (size_t item = 0; item < times.size(); ++item) times[item] = item / 4 + random() % disorder;

    RoundSorter<size_t> sorter;
    std::vector<size_t> released;
    for (size_t item = 0; item < times.size(); ++item) {
      sorter.add(times[item], item);
      if (item + 1 == times.size() || random() % 16 != 0) continue;
      const auto rest = times.begin() + static_cast<ptrdiff_t>(item + 1);
      const u64 horizon = *std::min_element(rest, times.end());
      sorter.finish_round(horizon, released);
      ASSERT_EQ(std::ssize(released), std::count_if(times.begin(), rest, [&](u64 time) { return time <= horizon; }))
          << "seed " << seed;
    }
    sorter.finish(released);

    std::vector<size_t> expected(times.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::stable_sort(expected.begin(), expected.end(), [&](size_t a, size_t b) { return times[a] < times[b]; });
    ASSERT_EQ(released, expected) << "seed " << seed;
  }
}

TEST(RoundSorter, KeepsAStraggler) {
  RoundSorter<char> sorter;
  std::vector<char> released;
  sorter.add(30, 'c');
  sorter.add(20, 'a');
  sorter.finish_round(25, released);
  sorter.add(10, 'b');
  sorter.finish_round(25, released);
  EXPECT_EQ(released, (std::vector{'a', 'b'}));
  sorter.finish(released);
  EXPECT_EQ(released, (std::vector{'a', 'b', 'c'}));
}

}  // namespace
}  // namespace prof
