#include "host/cgroup_usage.h"

#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(CgroupUsage, ReadsThePeriodsShareOfCgroup2sTotals) {
  const TempDir root;
  root.write("db/cpu.max", "50000 100000\n");
  root.write("db/cpu.stat", "usage_usec 9\nnr_periods 10\nnr_throttled 4\nthrottled_usec 700\n");
  root.write("db/cpu.pressure", "some avg10=0.00 avg60=0.00 avg300=0.00 total=100\n");
  const std::vector<Mount> mounts = {{"/pod", root.path(), "cgroup2"}};
  const CgroupUsageReader reader({.path = "/pod/db"}, mounts);
  const CgroupUsage before = reader.read();
  root.write("db/cpu.stat", "usage_usec 9\nnr_periods 30\nnr_throttled 5\nthrottled_usec 900\n");
  root.write("db/cpu.pressure", "some avg10=0.00 avg60=0.00 avg300=0.00 total=350\n");

  const CgroupUsage usage = usage_between(before, reader.read());
  ASSERT_TRUE(usage.throttling && usage.pressure[0]);
  EXPECT_EQ(usage.throttling->periods, 20U);
  EXPECT_EQ(usage.throttling->throttled_periods, 1U);
  EXPECT_EQ(usage.throttling->throttled_ns, 200'000U);
  EXPECT_EQ(usage.throttling->ancestor, "");
  EXPECT_EQ(usage.pressure[0]->some_ns, 250'000U);
  EXPECT_FALSE(usage.pressure[0]->full_ns);
  EXPECT_FALSE(usage.pressure[1]);
}

TEST(CgroupUsage, FindsTheLimitOfAnAncestorInV1) {
  const TempDir root;
  root.write("cpu/pod/cpu.cfs_quota_us", "20000\n");
  root.write("cpu/pod/cpu.stat", "nr_periods 8\nnr_throttled 2\nthrottled_time 123\n");
  root.write("cpu/pod/db/cpu.cfs_quota_us", "-1\n");
  root.write("cpu/pod/db/cpu.stat", "nr_periods 0\nnr_throttled 0\nthrottled_time 0\n");
  root.write("unified/pod/db/io.pressure",
             "some avg10=0.00 avg60=0.00 avg300=0.00 total=3\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=2\n");
  const std::vector<Mount> mounts = {{"/", root.path() + "/cpuset", "cgroup", "rw,cpuset"},
                                     {"/", root.path() + "/unified", "cgroup2"},
                                     {"/", root.path() + "/cpu", "cgroup", "rw,cpu,cpuacct"}};

  const CgroupUsage usage = CgroupUsageReader({.path = "/pod/db"}, mounts).read();
  ASSERT_TRUE(usage.throttling && usage.pressure[2]);
  EXPECT_EQ(usage.throttling->throttled_ns, 123U);
  EXPECT_EQ(usage.throttling->ancestor, "/pod");
  EXPECT_EQ(usage.pressure[2]->full_ns, 2000U);
  EXPECT_FALSE(CgroupUsageReader({.path = "/pod/elsewhere"}, mounts).read().throttling);
}

}  // namespace
}  // namespace prof
