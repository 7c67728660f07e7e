#include "target/members.h"

#include <gtest/gtest.h>

namespace prof {
namespace {

TaskRecord forked(u32 parent, u32 pid, u32 tid) { return {false, pid, parent, tid, parent}; }
TaskRecord exited(u32 pid) { return {true, pid, 1, pid, 1}; }

TEST(Members, AnIdThatIsReusedBelongsToEachOwnerInTurn) {
  Members members(true);
  members.add_process(10, 0);
  EXPECT_TRUE(members.follow(forked(10, 20, 20), 100));
  EXPECT_TRUE(members.follow(exited(20), 200));
  EXPECT_FALSE(members.follow(forked(99, 20, 20), 300));
  EXPECT_FALSE(members.has(20, 20, 99));
  EXPECT_TRUE(members.has(20, 20, 250));
  EXPECT_FALSE(members.has(20, 20, 300));
  EXPECT_FALSE(members.follow(forked(20, 21, 21), 400));
  EXPECT_TRUE(members.follow(forked(10, 20, 20), 500));
  EXPECT_FALSE(members.has(20, 20, 450));
  EXPECT_TRUE(members.has(20, 20, 500));
}

TEST(Members, AThreadBringsItsProcessButNotItsSiblings) {
  for (const bool inherit : {false, true}) {
    Members members(inherit);
    members.add_thread(10, 11, 0);
    EXPECT_TRUE(members.has_process(10, 5));
    EXPECT_FALSE(members.has(10, 10, 5));
    EXPECT_FALSE(members.follow({false, 10, 10, 12, 10}, 6));
    EXPECT_EQ(members.follow({false, 10, 10, 13, 11}, 7), inherit);
    EXPECT_EQ(members.has(10, 13, 8), inherit);
  }
}

TEST(Members, ATaskIsForgottenOnlyAfterItsLastSampleCouldCome) {
  Members members(true);
  members.add_process(10, 0);
  members.follow(exited(10), 100);
  const auto gone = [](u32 /*id*/) { return true; };
  members.forget_exited(200, 300, [](u32 /*id*/) { return false; });
  members.forget_exited(400, 500, gone);
  EXPECT_TRUE(members.has(10, 10, 450));
  EXPECT_FALSE(members.has(10, 10, 550));
  members.forget_exited(600, 700, gone);
  EXPECT_EQ(members.size(), 0U);
}

}  // namespace
}  // namespace prof
