#include "flight/memory_watch.h"

#include <unistd.h>

#include <filesystem>

#include "flight/baselines.h"
#include "flight/hit_details.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

const u64 kPageBytes = static_cast<u64>(::sysconf(_SC_PAGESIZE));

class MemoryWatchTest : public testing::Test {
 protected:
  void mount(bool hybrid) {
    std::string mounts = fmt::format("30 1 0:26 / {} rw - cgroup2 none rw\n", dir.make_directory("v2"));
    if (hybrid) mounts += fmt::format("31 1 0:27 / {} rw - cgroup none rw,memory\n", dir.make_directory("v1"));
    dir.write("proc/self/mountinfo", mounts);
  }
  void process(int pid, std::string_view name, u64 start, u64 pages, std::string_view file = "stat", char state = 'S') {
    dir.write(fmt::format("proc/{}/{}", pid, file),
              fmt::format("{} ({}) {} 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 2 0 {} 9999 {} 0 0\n", pid, name, state, start,
                          pages));
  }
  void pressure(const std::string& path, u64 total_us) {
    dir.write(path, fmt::format("some avg10=1.15 avg60=0.29 avg300=0.00 total={}\n"
                                "full avg10=0.00 avg60=0.00 avg300=0.00 total=1\n",
                                total_us));
  }
  MemoryWatch watch(std::vector<Cgroup> cgroups = {}) const {
    return MemoryWatch({.proc = dir.path() + "/proc"}, std::move(cgroups), 10 * kNsPerSecond);
  }

  TempDir dir;
};

TEST_F(MemoryWatchTest, SeesTheFirstKillInACgroupThatWasMadeAgain) {
  mount(false);
  const auto make_with_one_kill = [&] {
    dir.write("v2/db/memory.current", "4096\n");
    dir.write("v2/db/memory.events", "oom_kill 1\n");
  };
  make_with_one_kill();
  const Cgroup cgroups[] = {{"db", "/db"}};
  OomKillCount kills(cgroups, {.proc = dir.path() + "/proc"});
  EXPECT_TRUE(kills.has_risen());
  EXPECT_FALSE(kills.has_risen());
  std::filesystem::rename(dir.path() + "/v2/db", dir.path() + "/removed");
  make_with_one_kill();
  EXPECT_TRUE(kills.has_risen());
}

TEST_F(MemoryWatchTest, ReadsTheMachine) {
  dir.write("proc/vmstat", "nr_free_pages 900\npgscan_direct 5\npswpout 7\n");
  pressure("proc/pressure/memory", 1000);
  MemoryWatch memory = watch();
  dir.write("proc/vmstat", "nr_free_pages 100\npgscan_direct 55\npswpout 7\n");
  dir.write("proc/meminfo", "MemTotal:   16 kB\nActive(anon): 2 kB\nHugePages_Total:   3\nbroken\n");
  dir.write("proc/buddyinfo", "Node 1, zone   Normal   12   7   0 \n");
  pressure("proc/pressure/memory", 4000);

  const MemoryState state = memory.snapshot();
  EXPECT_EQ(state.meminfo, (MemoryFigures{{"MemTotal", 16384}, {"Active(anon)", 2048}, {"HugePages_Total", 3}}));
  EXPECT_EQ(state.vmstat.size(), 2U);
  EXPECT_EQ(state.vmstat_change("nr_free_pages"), -800);
  EXPECT_EQ(state.vmstat_change("pgscan_direct"), 50);
  EXPECT_EQ(state.pressure.at(0), (PressureLine{"memory", "some", 115, 29, 0, 4'000'000, 3'000'000}));
  EXPECT_EQ(state.free_blocks, (std::vector<FreeBlocks>{{1, "Normal", {12, 7, 0}}}));
}

TEST_F(MemoryWatchTest, TellsGrownNewAndGoneProcessesApart) {
  process(2, "kthreadd", 1, 0);
  process(10, "a) S (b\n", 5, 100);
  process(11, "victim", 5, 900);
  process(12, "old", 5, 700);
  MemoryWatch memory = watch();
  process(10, "a) S (b\n", 5, 500);
  dir.write("proc/10/statm", "9999 500 30 1 0 1 0\n");
  process(11, "victim", 5, 0, "stat", 'Z');
  process(12, "same pid", 8, 300);
  process(13, "headless", 9, 0, "stat", 'Z');
  process(13, "worker", 9, 200, "task/14/stat");

  const u64 page = kPageBytes;
  EXPECT_EQ(memory.snapshot().processes,
            (std::vector<ProcessMemory>{{11, "victim", 900 * page, 900 * page, {}, false, true},
                                        {12, "old", 700 * page, 700 * page, {}, false, true},
                                        {10, "a) S (b\n", 500 * page, 100 * page, 470 * page},
                                        {12, "same pid", 300 * page, 0, {}, true},
                                        {13, "headless", 200 * page, 0, {}, true}}));
}

TEST_F(MemoryWatchTest, GrowthBeforeStartingOverIsForgotten) {
  process(10, "prof", 5, 100);
  MemoryWatch memory = watch();
  process(10, "prof", 5, 500);
  memory.start_over();
  EXPECT_EQ(memory.snapshot().processes.at(0).growth(), 0);
}

TEST_F(MemoryWatchTest, ListsAreBoundedAndKeepASmallOneThatGrew) {
  mount(false);
  const auto size = [&](int id, u64 amount) {
    process(id, "p", 1, amount);
    dir.write(fmt::format("v2/c{}/memory.current", id), std::to_string(amount));
  };
  for (int id = 1; id <= 40; ++id) size(id, static_cast<u64>(id) * 100);
  MemoryWatch memory = watch();
  size(1, 150);
  pressure("v2/c2/memory.pressure", 0);
  dir.write("v2/c3/memory.events", "oom_kill 1\n");

  const MemoryState state = memory.snapshot();
  ASSERT_EQ(state.processes.size(), 11U);
  EXPECT_EQ(state.processes.front().pid, 40U);
  EXPECT_EQ(state.processes.back().pid, 1U);
  ASSERT_EQ(state.cgroups.size(), 12U);
  EXPECT_EQ(state.cgroups[10].path, "/c3");
  EXPECT_EQ(state.cgroups[11].growth(), 50);
}

TEST_F(MemoryWatchTest, ReadsAChosenCgroupAndTheAncestorThatLimitsIt) {
  mount(false);
  for (const std::string path : {"v2/a", "v2/a/b", "v2/a/b/c", "v2/other"}) {
    dir.write(path + "/memory.current", "1000\n");
    dir.write(path + "/memory.max", path == "v2/a" ? "8000\n" : "max\n");
  }
  dir.write("v2/a/b/c/memory.events", "high 2\nmax 1\n");
  pressure("v2/a/b/c/memory.pressure", 10);
  MemoryWatch memory = watch({{.path = "/a/b/c"}});
  dir.write("v2/a/b/c/memory.current", "3000\n");
  dir.write("v2/a/b/c/memory.high", "2500\n");
  dir.write("v2/a/b/c/memory.stat", "anon 2000\nfile 900\nanon_thp 1\n");
  dir.write("v2/a/b/c/memory.events", "high 9\nmax 1\n");
  pressure("v2/a/b/c/memory.pressure", 30);

  const std::vector<CgroupMemory> cgroups = memory.snapshot().cgroups;
  ASSERT_EQ(cgroups.size(), 2U);
  EXPECT_EQ(cgroups[0], (CgroupMemory{"/a/b/c",
                                      3000,
                                      1000,
                                      {},
                                      2500,
                                      2000,
                                      900,
                                      {},
                                      {{"high", 9}, {"max", 1}},
                                      {{"high", 7}},
                                      cgroups[0].pressure}));
  EXPECT_EQ(cgroups[0].recent_stall_ns(), 20'000U);
  EXPECT_EQ(cgroups[1].path, "/a");
  EXPECT_EQ(cgroups[1].limit, 8000U);
}

TEST_F(MemoryWatchTest, JoinsV1FiguresWithCgroup2Pressure) {
  mount(true);
  dir.write("v1/release_agent", "");
  dir.write("v1/memory.usage_in_bytes", "99999\n");
  MemoryWatch memory = watch();
  dir.write("v1/db/memory.usage_in_bytes", "4096\n");
  dir.write("v1/db/memory.limit_in_bytes", "9223372036854771712\n");
  dir.write("v1/db/memory.failcnt", "4\n");
  dir.write("v1/db/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n");
  dir.write("v1/db/memory.stat", "rss 1\ncache 1\ntotal_rss 3000\ntotal_cache 1000\ntotal_swap 5\n");
  pressure("v2/db/memory.pressure", 7);

  const std::vector<CgroupMemory> cgroups = memory.snapshot().cgroups;
  ASSERT_EQ(cgroups.size(), 1U);
  const MemoryFigures events{{"max", 4}, {"oom_kill", 1}};
  EXPECT_EQ(cgroups[0], (CgroupMemory{"/db", 4096, 0, {}, {}, 3000, 1000, 5, events, events, cgroups[0].pressure}));
  EXPECT_EQ(cgroups[0].recent_stall_ns(), 7000U);
}

TEST(Baselines, StayFewAndAboutASpanOld) {
  constexpr u64 kSpan = 100 * kNsPerSecond;
  Baselines<int> baselines(kSpan);
  for (u64 now_ns = 0; now_ns < 20 * kSpan; now_ns += kNsPerSecond) {
    baselines.update_if_due(now_ns, [] { return 0; });
    const u64 age_ns = now_ns - baselines.baseline(now_ns).time_ns;
    ASSERT_LE(baselines.oldest_first().size(), 3U);
    ASSERT_GE(age_ns, std::min(now_ns, kSpan));
    ASSERT_LE(age_ns, kSpan * 3 / 2);
  }
}

TEST(Baselines, ACostlyReadingIsTakenLessOften) {
  Baselines<int> baselines(kNsPerSecond);
  baselines.update_if_due(0, [] {
    for (const u64 start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);;) {
      if (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns > 5 * kNsPerMs) return 0;
    }
  });
  EXPECT_GE(baselines.due_ns(), 10 * kNsPerSecond);
}

}  // namespace
}  // namespace prof
