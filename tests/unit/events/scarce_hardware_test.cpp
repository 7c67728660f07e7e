// PMUs with too few counters or several types of core, and too little locked memory, on a fake machine with 8 CPUs.
#include "events/opener.h"
#include "events/running_time.h"
#include "events/syntax.h"
#include "unit/support/fake_kernel.h"
#include "unit/support/sysfs_fixture.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

struct ScarceHardware : testing::Test {
  using Opened = FakeKernel::Event;
  static constexpr u64 kSecond = 1'000'000'000;

  SysfsFixture sysfs;
  FakeKernel kernel;
  Target target{.kind = Target::Kind::Launched, .threads = {{500, 500}}, .cpus = {0, 1, 2, 3, 4, 5, 6, 7}};
  PlanOptions options{.rings = {{.data_pages = 1}}};

  std::vector<EventSpec> to_count(const std::string& text) const {
    EventCatalog catalog(sysfs.roots());
    const EventRequest request{text};
    return must(parse_events({&request, 1}, catalog));
  }
  std::vector<EventSpec> to_sample(const std::string& text) const {
    std::vector<EventSpec> specs = to_count(text);
    for (EventSpec& spec : specs) {
      spec.ring = 0;
      spec.attr.sample_period = 100'000;
    }
    return specs;
  }
  static std::vector<EventSpec> with_twins(std::vector<EventSpec> specs) {
    for (size_t index = 0, count = specs.size(); index < count; ++index)
      specs.emplace_back(EventSpec(specs[index])).twin_of = index;
    return specs;
  }
  Result<EventSet> open(std::vector<EventSpec> specs) {
    return open_events(must(plan_events(std::move(specs), target, options)), kernel, sysfs.roots());
  }

  // The first counters run for these times, and the others not at all.
  void set_times(const OpenEvent& event, u64 enabled_ns, std::vector<u64> running_ns) {
    running_ns.resize(event.counters.size());
    for (size_t index = 0; index < running_ns.size(); ++index)
      kernel.event(event.counters[index].fd.get()).reading = {1, enabled_ns, running_ns[index]};
  }
  static std::string shortage(const EventSet& set) {
    std::string text;
    for (const Notice& notice : explain_counter_shortage(set)) text += notice.message + "\n";
    return text;
  }

  void add_big_little() const {
    sysfs.add_pmu("armv8_cortex_a53", 8,
                  {{"cpus", "0-3"}, {"events/cpu_cycles", "event=0x0011"}, {"events/inst_retired", "event=0x0008"}});
    sysfs.add_pmu("armv8_cortex_a72", 9, {{"cpus", "4-7"}, {"events/cpu_cycles", "event=0x0011"}});
  }
  void refuse_extended_types() {
    kernel.refuse = [](const Opened& event) { return event.attr.config >> 32 != 0 ? ENOENT : 0; };
  }
};

TEST_F(ScarceHardware, ATasksTimeOnOtherCpusIsNotMissing) {
  const EventSet set = must(open(to_sample("cycles")));
  set_times(set.events()[0], kSecond, {kSecond / 4, 3 * kSecond / 4});
  EXPECT_EQ(shortage(set), "");
  set_times(set.events()[0], kSecond, {kSecond / 4, kSecond / 4});
  EXPECT_EQ(shortage(set), "cycles had a counter for only 50.0% of the time, so its totals are too low\n");
}

TEST_F(ScarceHardware, ACommandsTimeIsThatOfItsSideBandUnlessSamplingWasPaused) {
  std::vector<EventSpec> specs = to_sample("cycles,dummy");
  specs[1].tracking = true;
  EventSet set = must(open(specs));
  must(set.start_tracking());
  // Four children ran for a second, each on a CPU of its own, and have exited.
  set_times(set.events()[0], kSecond, std::vector(4, kSecond / 2));
  set_times(set.events()[1], kSecond, std::vector(4, kSecond));
  set.stop();
  EXPECT_TRUE(contains(shortage(set), "only 50.0%"));
  must(set.start_tracking());
  must(set.disable());
  EXPECT_EQ(shortage(set), "");
}

TEST_F(ScarceHardware, AGroupThatOpensAndNeverRunsIsNamedOnce) {
  const EventSet set = must(open(to_sample("{cpu-clock,cycles,instructions}")));
  for (const OpenEvent& event : set.events()) set_times(event, kSecond, {});
  EXPECT_EQ(shortage(set), "cpu-clock never had a counter, and took no samples\n");
}

TEST_F(ScarceHardware, OneStarvedCpuIsNamed) {
  target = {.cpus = {0, 1, 2, 3}};
  const EventSet set = must(open(to_sample("cycles")));
  set_times(set.events()[0], kSecond, {kSecond, kSecond, kSecond, kSecond});
  EXPECT_EQ(shortage(set), "");
  set_times(set.events()[0], kSecond, {kSecond, kSecond, 0, kSecond});
  EXPECT_TRUE(contains(shortage(set), "75.0% of the time, and never on CPU 2"));
}

TEST_F(ScarceHardware, TwinsAndCoreTypesShareOneTime) {
  sysfs.add_hybrid_pmus();
  const EventSet set = must(open(with_twins(to_sample("cycles"))));
  set_times(set.events()[0], kSecond, {kSecond});
  set_times(set.events()[1], kSecond, {});
  set_times(set.events()[2], 3 * kSecond, {kSecond});
  set_times(set.events()[3], 3 * kSecond, {2 * kSecond});
  EXPECT_EQ(shortage(set), "");
  set_times(set.events()[3], 3 * kSecond, {kSecond});
  EXPECT_TRUE(contains(shortage(set), "cpu_core/cycles/ and cpu_atom/cycles/ had a counter for only 75.0%"));
}

TEST_F(ScarceHardware, APinnedEventWithoutACounterIsNamed) {
  const EventSet set = must(open(to_sample("cycles:D")));
  set_times(set.events()[0], kSecond, {kSecond});
  EXPECT_EQ(shortage(set), "");
  kernel.event(set.events()[0].counters[5].fd.get()).reading.clear();
  EXPECT_TRUE(contains(shortage(set), "cycles:D is pinned and found no free counter"));
}

TEST_F(ScarceHardware, PrecisionGivesWayWhereOneCounterHasTheHighest) {
  kernel.refuse = [&](const Opened& event) {
    return event.group >= 0 && event.attr.precise_ip == 3 && kernel.event(event.group).attr.precise_ip == 3 ? EINVAL
                                                                                                            : 0;
  };
  const auto precisions = [&](const std::string& text) {
    const EventSet set = must(open(to_sample(text)));
    return fmt::format("{} {}", u64{set.events()[0].spec.attr.precise_ip}, u64{set.events()[1].spec.attr.precise_ip});
  };
  EXPECT_EQ(precisions("{cycles,branch-misses}:P"), "3 2");
  EXPECT_EQ(precisions("{cycles:P,branch-misses:ppp}"), "2 3");
  EXPECT_TRUE(contains(error_text(open(to_sample("{cycles,branch-misses}:ppp"))), "does not fit in its group"));
  kernel.refuse = [](const Opened& event) { return event.group >= 0 ? EINVAL : 0; };
  EXPECT_TRUE(contains(error_text(open(to_sample("{cycles,branch-misses}:P"))), "does not fit in its group"));
}

TEST_F(ScarceHardware, AnOlderArmKernelSamplesPlainEventsOnEachTypesCpus) {
  add_big_little();
  refuse_extended_types();
  const EventSet set = must(open(to_sample("instructions")));
  ASSERT_EQ(set.events().size(), 2U);
  for (size_t type = 0; type < 2; ++type) {
    ASSERT_EQ(set.events()[type].counters.size(), 4U);
    const Opened& last = kernel.event(set.events()[type].counters[3].fd.get());
    EXPECT_EQ(last.attr.type, PERF_TYPE_HARDWARE);
    EXPECT_EQ(last.attr.config, PERF_COUNT_HW_INSTRUCTIONS);
    EXPECT_EQ(last.cpu, type == 0 ? 3 : 7);
  }
}

// A plain event that is on no CPU would go to the same PMU both times.
TEST_F(ScarceHardware, AnOlderArmKernelCountsATaskByEachPmusOwnNumbers) {
  add_big_little();
  refuse_extended_types();
  std::vector<EventSpec> specs = to_count("cycles,instructions");
  for (EventSpec& spec : specs) spec.if_unsupported = EventSpec::IfUnsupported::Mark;
  const EventSet set = must(open(specs));
  std::string found;
  for (const OpenEvent& event : set.events())
    found += event.supported ? fmt::format("{}:{:x} ", event.spec.attr.type, event.spec.attr.config) : "none";
  EXPECT_EQ(found, "8:11 9:11 8:8 none");
}

TEST_F(ScarceHardware, OneClockStandsInForEveryCoreType) {
  add_big_little();
  for (const int first_refused_cpu : {0, 4}) {
    kernel.refuse = [&](const Opened& event) {
      return event.attr.type == PERF_TYPE_HARDWARE && event.cpu >= first_refused_cpu ? ENOENT : 0;
    };
    std::vector<EventSpec> specs = to_sample("cycles");
    for (EventSpec& spec : specs) spec.if_unsupported = EventSpec::IfUnsupported::UseCpuClock;
    const EventSet set = must(open(with_twins(specs)));
    ASSERT_EQ(set.events().size(), 2U);
    for (const OpenEvent& event : set.events()) {
      EXPECT_EQ(event.spec.name, "cpu-clock");
      EXPECT_EQ(event.counters.size(), 8U);
    }
    EXPECT_EQ(set.events()[1].spec.twin_of, 0U);
    EXPECT_TRUE(contains(set.notices().at(0).message, "cpu-clock is sampled instead"));
  }
}

TEST_F(ScarceHardware, TheLargestRingsShrinkFirstAndScantOnesAreTold) {
  options.rings = {{.data_pages = 2048, .least_data_pages = 32, .shrinks_quietly = true},
                   {.data_pages = 64, .least_data_pages = 4, .shrinks_quietly = true}};
  std::vector<EventSpec> specs = to_sample("cpu-clock,dummy");
  specs[1].ring = 1;
  const size_t cases[][3] = {{400, 256, 64}, {129, 64, 32}, {50, 32, 16}};
  for (const auto& [allowed, samples, side_band] : cases) {
    kernel.lockable_pages = 8 * allowed;
    EventSet set = must(open(specs));
    EXPECT_EQ(set.rings().front().ring.size(), samples * page_size());
    EXPECT_EQ(set.rings().back().ring.size(), side_band * page_size());
    ASSERT_EQ(set.notices().size(), 1U);
    EXPECT_TRUE(contains(set.notices()[0].message, "locked memory"));
  }
  kernel.lockable_pages = size_t{8} * 1100;
  EXPECT_TRUE(must(open(specs)).notices().empty());
}

}  // namespace
}  // namespace prof
