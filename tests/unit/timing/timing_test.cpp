#include <gtest/gtest.h>
#include <sys/syscall.h>

#include <algorithm>
#include <random>

#include "hooks/cost_guard.h"
#include "timing/histogram.h"
#include "timing/system_calls.h"

namespace prof {
namespace {

TEST(DurationHistogram, PercentilesAreWithinOnePercentAtEveryScale) {
  std::mt19937_64 random(1);
  for (int bits = 1; bits <= 48; ++bits) {
    std::vector<u64> durations(1000);
    std::array<u64, DurationHistogram::kBuckets> counts{};
    for (u64& ns : durations) ++counts.at(DurationHistogram::bucket_of(ns = random() >> (64 - bits)));
    std::ranges::sort(durations);
    const DurationHistogram histogram(counts, durations.back());
    for (const u32 percent : {1, 50, 90, 99, 100}) {
      const auto exact = static_cast<double>(durations[10 * percent - 1]);
      EXPECT_NEAR(static_cast<double>(histogram.percentile_ns(percent)), exact, exact / 100) << bits;
    }
  }
}

TEST(SystemCallRoutes, AgreeWithTheHeaders) {
  const SystemCallRoutes all = route_system_calls({}, 0).value();
  EXPECT_EQ(all.names[all.routes[SYS_openat].span], "openat");
  EXPECT_EQ(all.names[all.routes[SYS_clone3].span], "clone3");
  EXPECT_EQ(all.names[all.routes[462].span], "mseal");
  EXPECT_EQ(all.names[all.routes[500].span], "syscall_500");
}

// After how many seconds the guard objects, when probes take these shares of two CPUs for `busy_seconds`. A
// target with less than one CPU is throttled.
std::optional<double> seconds_until_stopped(std::array<double, 2> shares, double busy_seconds, double target_cpus) {
  u64 now_ns = 0;
  CostGuard guard(10, now_ns, [&] {
    const auto used_ns = static_cast<u64>(static_cast<double>(now_ns) * target_cpus);
    return CostGuard::TargetTimes{used_ns, now_ns - std::min(now_ns, used_ns)};
  });
  std::array<u64, 2> cost_ns{};
  while ((now_ns += CostGuard::kIntervalNs) < 100 * kNsPerSecond) {
    const double seconds = static_cast<double>(now_ns) / kNsPerSecond;
    for (const int cpu : {0, 1})
      cost_ns[cpu] = static_cast<u64>(shares[cpu] * std::min(seconds, busy_seconds) * kNsPerSecond);
    if (guard.check(now_ns, cost_ns)) return seconds;
  }
  return std::nullopt;
}

TEST(CostGuard, AllowsBurstsAndSmallSharesButNotAHotThread) {
  EXPECT_FALSE(seconds_until_stopped({1, 0}, 1, 1));
  EXPECT_FALSE(seconds_until_stopped({0.09, 0.09}, 100, 2));
  EXPECT_NEAR(seconds_until_stopped({0.09, 0.09}, 100, 1).value_or(0), 12.5, 0.2);
  EXPECT_NEAR(seconds_until_stopped({0.09, 0}, 100, 0.1).value_or(0), 12.5, 0.3);
  EXPECT_NEAR(seconds_until_stopped({0.95, 0}, 100, 64).value_or(0), 1.2, 0.1);
}

}  // namespace
}  // namespace prof
