// The opener on the kernel that runs the tests. The workload is this thread's page faults, whose number is known.
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "events/opener.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

constexpr u64 kFaults = 2000;

void take_faults() {
  const MemoryMap memory =
      must(MemoryMap::map(kFaults * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS));
  ::madvise(memory.bytes().data(), memory.bytes().size(), MADV_NOHUGEPAGE);
  for (u64 page = 0; page < kFaults; ++page) memory.bytes()[page * page_size()] = 1;
}

struct RunningKernelTest : testing::Test {
  std::unique_ptr<Kernel> kernel = make_running_kernel();
  EventSpec faults{.name = "page-faults", .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS}};

  void SetUp() override {
    perf_event_attr probe{.type = PERF_TYPE_SOFTWARE, .size = sizeof probe, .config = PERF_COUNT_SW_PAGE_FAULTS};
    probe.exclude_kernel = 1;
    const long event = ::syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0);
    if (event < 0) GTEST_SKIP() << "needs permission to open perf events";
    ::close(static_cast<int>(event));
  }

  Result<EventSet> open(std::vector<EventSpec> specs, std::vector<RingPlan> rings) {
    const Target target = must(resolve_target({.tids = {::gettid()}}, std::nullopt, {}));
    return open_events(must(plan_events(std::move(specs), target, {std::move(rings)})), *kernel, {});
  }

  EventSpec every_fault() const {
    EventSpec spec = faults;
    spec.ring = 0;
    spec.attr.sample_period = 1;
    spec.attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    spec.attr.sample_id_all = spec.attr.use_clockid = 1;
    spec.attr.clockid = CLOCK_MONOTONIC;
    return spec;
  }

  static u64 total(const EventSet& set, size_t index) {
    u64 sum = 0;
    for (const Counter& counter : set.events()[index].counters)
      sum += must(set.read(set.events()[index], counter)).value;
    return sum;
  }
};

TEST_F(RunningKernelTest, AGroupCountsOnlyWhileEnabled) {
  EventSpec leader{.name = "task-clock", .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK}};
  leader.attr.read_format = faults.attr.read_format = PERF_FORMAT_GROUP;
  faults.in_group = true;
  EventSet set = must(open({leader, faults}, {}));
  take_faults();
  must(set.start());
  take_faults();
  set.stop();
  take_faults();
  EXPECT_GE(total(set, 1), kFaults);
  EXPECT_LT(total(set, 1), kFaults * 3 / 2);
}

TEST_F(RunningKernelTest, ProvokingRevealsTheLossAtTheEnd) {
  EventSet set = must(open({every_fault()}, {{.data_pages = 1}}));
  must(set.start());
  take_faults();
  set.stop();

  cpu_set_t before, after;
  ASSERT_EQ(::sched_getaffinity(0, sizeof before, &before), 0);
  u64 kept = 0, lost = 0;
  for (OpenRing& ring : set.rings()) {
    if (!CPU_ISSET(*cpu_of(ring.scope), &before)) continue;
    Buffer bytes;
    bytes.reserve(2 * ring.ring.size());
    ASSERT_TRUE(ring.ring.drain_into(bytes));
    must(set.provoke_lost_record(ring));
    ASSERT_TRUE(ring.ring.drain_into(bytes));
    u32 last_type = 0;
    for (const Record record : Records(bytes)) {
      last_type = record.type();
      if (last_type == PERF_RECORD_SAMPLE) ++kept;
      if (last_type == PERF_RECORD_LOST) lost += load<u64>(record.body().data() + 8);
    }
    EXPECT_EQ(last_type, PERF_RECORD_COMM);
  }
  EXPECT_GT(lost, 0U);
  EXPECT_EQ(kept + lost, total(set, 0));
  ASSERT_EQ(::sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST_F(RunningKernelTest, ARingWithoutDataMaps) {
  EventSet set = must(open({every_fault()}, {RingPlan{}}));
  ASSERT_FALSE(set.rings().empty());
  for (const OpenRing& ring : set.rings()) EXPECT_EQ(ring.ring.size(), 0U);
}

}  // namespace
}  // namespace prof
