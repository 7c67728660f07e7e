#include "live/live_view.h"

#include "unit/support/profile_builder.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

LiveProfile on_both_kinds_of_core() {
  ProfileBuilder builder;
  builder.add("work main", 3).add("work main", 4, {.event = 1});
  builder.profile.events[0].name = "cpu_core/cycles/P";
  builder.profile.events[1].name = "cpu_atom/cycles/P";
  return {std::move(builder.profile)};
}

TEST(LiveView, MergesTheKindsOfCoreOrSaysHowTo) {
  const LiveSnapshot split = make_snapshot(on_both_kinds_of_core(), {}, "");
  EXPECT_EQ(split.profile->events.size(), 2U);
  ASSERT_EQ(split.notices.size(), 1U);
  EXPECT_TRUE(contains(split.notices[0].remedy, "--hybrid-merge"));

  const LiveSnapshot merged = make_snapshot(on_both_kinds_of_core(), {.merge_hybrid = true}, "");
  ASSERT_EQ(merged.profile->events.size(), 1U);
  EXPECT_EQ(merged.profile->events[0].name, "cycles:P");
  EXPECT_EQ(merged.profile->events[0].total.samples, 7U);
  EXPECT_EQ(merged.unfiltered.at(0).period, 7 * ProfileBuilder::kPeriod);
  EXPECT_TRUE(merged.notices.empty());
}

}  // namespace
}  // namespace prof
