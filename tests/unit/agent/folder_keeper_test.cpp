#include "agent/folder_keeper.h"

#include <filesystem>

#include "perfdata/history_folder.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

class KeeperTest : public testing::Test {
 protected:
  static constexpr u64 kMinute = 60 * kNsPerSecond;
  static constexpr u64 kYear = kMinute * 60 * 24 * 365;
  static constexpr u64 kBlock = 4096;

  void start(u64 keep_minutes, u64 max_blocks = 1000) {
    keeper.reset();
    run = fmt::format("{:08x}", 100 - ++runs);
    sequence = 0;
    keeper.emplace(must(FolderKeeper::open(
        dir.path(), {kMinute, keep_minutes * kMinute, max_blocks * kBlock, 0},
        {[this](const Notice& notice) { told += notice.message + "\n"; }, [this] { return now_ns; }})));
  }

  void pass_minutes(int count) {
    for (int minute = 0; minute < count; ++minute, now_ns += kMinute) {
      must(keeper->make_room({}));
      written.push_back(dir.write(interval_file_name(now_ns, run, sequence++), "x"));
      keeper->add(written.back());
    }
  }

  std::string capture(u64 blocks) {
    return dir.write("captures/perf.data." + file_time_stamp(now_ns), std::string(blocks * kBlock, 'x'));
  }

  // How many intervals are left, which must be those that were written last.
  size_t left() const {
    size_t count = 0;
    while (count < written.size() && std::filesystem::exists(written[written.size() - 1 - count])) ++count;
    for (size_t index = 0; index + count < written.size(); ++index)
      EXPECT_FALSE(std::filesystem::exists(written[index])) << written[index];
    return count;
  }

  TempDir dir;
  std::optional<FolderKeeper> keeper;
  u64 now_ns = 56 * kYear;
  int runs = 0;
  std::string run;
  u64 sequence = 0;
  std::vector<std::string> written;
  std::string told;
};

TEST(HistoryFolderTest, TakesOnlyExactNames) {
  const std::string name = interval_file_name(1798686900'123'456'789, "5f3a9c01", 17);
  EXPECT_EQ(name, "prof-20261231T031500.123Z-5f3a9c01-17.data");
  EXPECT_EQ(parse_interval_path("a-b/" + name).value_or(IntervalFile()).start_unix_ns, 1798686900'123'000'000U);
  for (const char* other :
       {"prof-20261231T031500.123Z-5f3a9c01-17.data.old", "prof-20261231T031500.123Z-5f3a9c01-017.data",
        "prof-20260230T031500.123Z-5f3a9c01-17.data", "prof-19691231T031500.123Z-5f3a9c01-17.data",
        "prof-20261231T031500.123Z-incident-17.data", "perf-20261231T031500.123Z-5f3a9c01-17.data", "prof-1.data"})
    EXPECT_FALSE(parse_interval_path(other)) << other;
}

TEST_F(KeeperTest, KeepsTheLatestThroughRestarts) {
  start(20);
  pass_minutes(15);
  const std::string captured = capture(1);
  start(20);
  pass_minutes(19);
  EXPECT_EQ(left(), 21U);
  EXPECT_TRUE(std::filesystem::exists(captured));
  pass_minutes(3);
  EXPECT_FALSE(std::filesystem::exists(captured));
  EXPECT_EQ(told, "");
}

TEST_F(KeeperTest, AClockSetForwardCostsATenthAtMost) {
  for (const bool restart : {false, true}) {
    start(20);
    pass_minutes(25);
    now_ns += kYear;
    if (restart) start(20);
    pass_minutes(2);
    EXPECT_GE(left(), 19U);
    EXPECT_TRUE(contains(told, "in case the clock was wrong"));
    pass_minutes(22);
    EXPECT_EQ(left(), 21U);
  }
}

TEST_F(KeeperTest, ABootIn1970LosesNeitherOldNorNew) {
  start(20);
  pass_minutes(25);
  now_ns = kMinute;
  start(20);
  pass_minutes(5);
  EXPECT_EQ(left(), 21U);
  now_ns = 57 * kYear;
  pass_minutes(2);
  start(20);
  pass_minutes(1);
  EXPECT_GE(left(), 19U);
}

TEST_F(KeeperTest, CountsCapturesAndTheGrowingFile) {
  start(1000, 20);
  pass_minutes(30);
  EXPECT_EQ(left(), 19U);
  const std::string captured = capture(4);
  const std::string growing = dir.write(interval_file_name(now_ns, run, sequence), std::string(8 * kBlock, 'x'));
  must(keeper->make_room(growing));
  EXPECT_EQ(left(), 6U);
  EXPECT_TRUE(std::filesystem::exists(captured) && std::filesystem::exists(growing));
  std::filesystem::resize_file(growing, 21 * kBlock);
  EXPECT_TRUE(contains(error_text(keeper->make_room(growing)), "larger than --max-size"));
}

TEST_F(KeeperTest, CapturesDoNotPushOutTheHistory) {
  start(1000, 20);
  pass_minutes(8);
  const std::string huge = capture(30);
  pass_minutes(1);
  EXPECT_FALSE(std::filesystem::exists(huge));
  EXPECT_EQ(left(), 9U);
  for (int storm = 0; storm < 10; ++storm, now_ns += kNsPerSecond) capture(3);
  pass_minutes(1);
  EXPECT_EQ(left(), 10U);
}

TEST_F(KeeperTest, GoesByItsOwnListInALargeFolder) {
  start(110);
  pass_minutes(130);
  EXPECT_EQ(left(), 111U);
}

TEST_F(KeeperTest, MakesARemovedFolderAgain) {
  start(20);
  pass_minutes(2);
  std::filesystem::remove_all(dir.path());
  must(keeper->make_room({}));
  EXPECT_EQ(std::filesystem::status(dir.path()).permissions(), std::filesystem::perms::owner_all);
  EXPECT_TRUE(contains(error_text(FolderKeeper::open(dir.path(), {}, {})), "another prof agent"));
}

}  // namespace
}  // namespace prof
