#include "target/task_event_cost.h"

#include <gtest/gtest.h>

namespace prof {
namespace {

TEST(TaskEventCost, IsToldAsAShareOfTheTargetsTime) {
  const std::vector<Notice> told = explain_task_costs({kNsPerSecond, 50'000, 1'000, 6}, {5'000, 10'000});
  ASSERT_EQ(told.size(), 1U);
  EXPECT_NE(told[0].message.find("up to 31%"), std::string::npos);
}

TEST(TaskEventCost, ALittleIsNotToldOf) {
  EXPECT_TRUE(explain_task_costs({kNsPerSecond, 9'000, 0, 6}, {5'000, 10'000}).empty());
  EXPECT_TRUE(explain_task_costs({kNsPerMs, 100, 0, 6}, {5'000, 10'000}).empty());
}

}  // namespace
}  // namespace prof
