#include "target/own_loss.h"

#include <gtest/gtest.h>

namespace prof {
namespace {

TEST(OwnLoss, IsWhatTheCpuTimeLeavesRoomFor) {
  EXPECT_EQ(own_share_of_loss(5, 1003, 1000), 5U);
  EXPECT_EQ(own_share_of_loss(600, 400, 1000), 600U);
  EXPECT_EQ(own_share_of_loss(2000, 400, 1000), 600U);
  EXPECT_EQ(own_share_of_loss(2000, 1003, 1000), 0U);
  EXPECT_EQ(own_share_of_loss(2000, 1300, 1000), 300U);
  EXPECT_EQ(own_share_of_loss(2000, 2500, 1000), std::nullopt);
}

}  // namespace
}  // namespace prof
