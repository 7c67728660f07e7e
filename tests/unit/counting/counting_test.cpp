#include "counting/aggregation.h"
#include "counting/hidden_counts.h"
#include "counting/idle_watch.h"
#include "counting/metrics.h"
#include "counting/output.h"
#include "counting/prometheus_text.h"
#include "counting/repeats.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

using State = Count::State;

CountedEvent event(std::string name, u32 type, u64 config) {
  CountedEvent made{{.name = std::move(name)}};
  made.spec.attr.type = type;
  made.spec.attr.config = config;
  return made;
}

CountedEvent task_clock() { return event("task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK); }
CountedEvent cycles() { return event("cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES); }
CountedEvent instructions() { return event("instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS); }

CountedEvent in_cgroup(CountedEvent made, const std::string& name) {
  made.spec.cgroup = Cgroup{name, "/" + name};
  return made;
}

CountedEvent user_only(CountedEvent made) {
  made.spec.attr.exclude_kernel = 1;
  made.kernel_hidden = true;
  return made;
}

CountedEvent on_core_type(CountedEvent made, std::string pmu, u64 pmu_type) {
  made.spec.typed_position = made.spec.attr.config;
  made.spec.pmu = std::move(pmu);
  made.spec.attr.config |= pmu_type << 32;
  made.spec.one_core_type = true;
  return made;
}

const Scope kTask = OfThread{{7, 7}};

Period period_of(std::vector<CountedEvent> events, const std::vector<Reading>& readings,
                 Aggregation by = Aggregation::Global, const Roots& roots = {}) {
  Period period{.events = std::move(events), .elapsed_ns = 2000};
  period.rows = Aggregator(by, readings, roots).rows(period.events, readings);
  derive_metrics(period);
  return period;
}

// Each event counts one of `values`, for all of its time.
Period period_counting(std::vector<CountedEvent> events, const std::vector<u64>& values) {
  std::vector<Reading> readings;
  readings.reserve(values.size());
  for (const u64 value : values) readings.push_back({readings.size(), kTask, {value, 1000, 1000}});
  return period_of(std::move(events), readings);
}

std::string metric_of(const Row& row) {
  return row.metric ? fmt::format("{:.2f} {}", row.metric->value, row.metric->unit) : "";
}

std::string written(const std::unique_ptr<PeriodWriter>& writer, const Period& period) {
  Sink out;
  writer->write(period, out);
  return out.text();
}

TEST(Scaling, EachCounterIsScaledBeforeTheSum) {
  const Count count =
      period_of({cycles()}, {{0, OfCpu{0}, {1000, 100, 25}}, {0, OfCpu{1}, {10, 100, 100}}}).rows[0].count;
  EXPECT_EQ(count.estimate, 4010);
  EXPECT_EQ(count.raw, 1010);
  EXPECT_EQ(count.running_percent(), 62.5);
}

TEST(Scaling, AStarvedCpuOrThreadIsEstimatedFromTheRest) {
  const Period cpus = period_of({cycles()}, {{0, OfCpu{0}, {1000, 100, 50}}, {0, OfCpu{1}, {0, 100, 0}}});
  EXPECT_EQ(cpus.rows[0].count.estimate, 4000);
  EXPECT_EQ(cpus.rows[0].count.running_percent(), 25);
  EXPECT_TRUE(explain_starved_counts(cpus));

  // The second thread slept, and the third ran on the other type of core.
  const Scope asleep = OfThread{{7, 8}}, on_small = OfThread{{7, 9}}, starved = OfThread{{7, 10}};
  const std::vector<CountedEvent> hybrid = {on_core_type(cycles(), "cpu_core", 4),
                                            on_core_type(cycles(), "cpu_atom", 8)};
  std::vector<Reading> readings = {{0, kTask, {300, 100, 100}}, {0, asleep, {}}, {0, on_small, {0, 100, 0}},
                                   {1, kTask, {0, 100, 0}},     {1, asleep, {}}, {1, on_small, {50, 100, 100}}};
  EXPECT_EQ(period_of(hybrid, readings).rows[0].count.estimate, 300);
  EXPECT_FALSE(explain_starved_counts(period_of(hybrid, readings)));
  readings.insert(readings.end(), {{0, starved, {0, 200, 0}}, {1, starved, {0, 200, 0}}});
  EXPECT_EQ(period_of(hybrid, readings).rows[0].count.estimate, 600);
  EXPECT_EQ(period_of(hybrid, readings).rows[1].count.estimate, 100);
}

TEST(Metrics, CpusUtilizedLeavesOutIdleTimeInEveryRow) {
  const CountedEvent machine = event("cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  CountedEvent root = in_cgroup(machine, "");
  root.spec.cgroup->id = 1;
  const auto metrics = [&](u64 elapsed_ns, u64 counted_ns, bool may_pause) {
    const TempDir proc;
    IdleWatch idle(true, {.proc = proc.path()});
    proc.write("stat", "cpu  2 0 0 1000 20 0\ncpu0 1 0 0 500 10 0\ncpu1 1 0 0 500 10 0\nintr 1 2 3 4 5 6\n");
    idle.mark(5);
    proc.write("stat", "cpu  9 0 0 1125 45 0\ncpu0 9 0 0 525 35 0\ncpu1 1 0 0 600 10 0\nintr 1 2 3 4 5 6\n");
    idle.mark(5 + elapsed_ns);
    const CounterValue whole{counted_ns, counted_ns, counted_ns};
    std::vector<Reading> readings = {{0, OfCpu{0}, whole},
                                     {0, OfCpu{1}, whole},
                                     {1, OfCpu{0}, {elapsed_ns / 4, 1, 1}},
                                     {2, OfCpu{0}, whole},
                                     {2, OfCpu{1}, whole}};
    Period period{.events = {machine, in_cgroup(machine, "web"), root}, .elapsed_ns = elapsed_ns};
    idle.apply(period.events, readings, may_pause);
    period.rows = Aggregator(Aggregation::Global, readings, {}).rows(period.events, readings);
    derive_metrics(period);
    std::string found;
    for (const Row& row : period.rows) found += row.metric ? fmt::format("{:.2f} ", row.metric->value) : "- ";
    return found;
  };
  EXPECT_EQ(metrics(kNsPerSecond, kNsPerSecond, true), "0.50 0.25 0.50 ");
  EXPECT_EQ(metrics(kNsPerSecond, kNsPerSecond / 2, true), "- 0.25 - ");
  EXPECT_EQ(metrics(kNsPerSecond / 100, kNsPerSecond / 100, false), "- 0.25 - ");
}

TEST(Scaling, LargeCountsStayExact) {
  const u64 hour = 3600 * kNsPerSecond;
  const Period period = period_of({cycles()}, {{0, kTask, {(u64{1} << 60) + 1, 2 * hour, hour}}});
  EXPECT_TRUE(written(make_csv_writer({}, ","), period).starts_with(std::to_string((u64{1} << 61) + 2) + ","));
}

TEST(Scaling, AnIntervalIsScaledByItsOwnShare) {
  const std::vector<Reading> before = {{0, kTask, {500, 100, 100}}};
  EXPECT_EQ(period_of({cycles()}, readings_since({{0, kTask, {510, 200, 110}}}, before)).rows[0].count.estimate, 100);
  EXPECT_EQ(period_of({cycles()}, readings_since({{0, kTask, {}}}, before)).rows[0].count.state, State::NotCounted);
}

TEST(Scaling, NotSupportedNotCountedAndZeroDiffer) {
  CountedEvent refused = cycles();
  refused.supported = false;
  const Period period = period_of({refused, cycles(), cycles(), cycles()}, {{0, OfCpu{0}, {}},
                                                                            {1, OfCpu{0}, {0, 50, 0}},
                                                                            {2, OfCpu{0}, {0, 50, 50}},
                                                                            {3, OfCpu{0}, {}},
                                                                            {3, OfCpu{1}, {9, 50, 50}}});
  EXPECT_EQ(written(make_csv_writer({}, ","), period),
            "<not supported>,,cycles,0,100.00,,\n<not counted>,,cycles,0,0.00,,\n0,,cycles,50,100.00,,\n"
            "9,,cycles,50,100.00,,\n");
}

TEST(Scaling, TimeOnAnotherCoreTypeIsNotMadeUp) {
  const CountedEvent big = on_core_type(cycles(), "cpu_core", 4);
  const CountedEvent small = on_core_type(cycles(), "cpu_atom", 8);
  const Period both = period_of({big, small}, {{0, kTask, {300, 100, 75}}, {1, kTask, {50, 100, 25}}});
  EXPECT_EQ(both.rows[0].count.estimate, 300);
  EXPECT_EQ(both.rows[1].count.estimate, 50);
  EXPECT_EQ(metric_of(both.rows[0]), "4.00 GHz");
  EXPECT_EQ(metric_of(both.rows[1]), "2.00 GHz");
  EXPECT_EQ(period_of({big}, {{0, kTask, {300, 100, 75}}}).rows[0].count.estimate, 300);

  const Period multiplexed = period_of({big, small}, {{0, kTask, {300, 200, 75}}, {1, kTask, {50, 200, 25}}});
  EXPECT_EQ(multiplexed.rows[0].count.estimate, 600);
  EXPECT_EQ(period_of({big}, {{0, OfCpu{0}, {300, 100, 50}}}).rows[0].count.estimate, 600);
}

TEST(Aggregation, FollowsTheTopology) {
  const TempDir sys;
  std::vector<Reading> readings;
  for (int cpu = 0; cpu < 4; ++cpu) {
    const std::string topology = fmt::format("devices/system/cpu/cpu{}/topology/", cpu);
    sys.write(topology + "physical_package_id", cpu == 1 ? "1" : "0");
    sys.write(topology + "core_id", cpu == 3 ? "10" : "2");
    readings.push_back({0, OfCpu{cpu}, {u64{1} << cpu, 5, 5}});
  }
  const std::pair<Aggregation, std::string> cases[] = {
      {Aggregation::Cpu, "0:1:1 1:1:2 2:1:4 3:1:8 "},
      {Aggregation::Core, "S0-D0-C2:2:5 S0-D0-C10:1:8 S1-D0-C2:1:2 "},
      {Aggregation::Die, "S0-D0:3:13 S1-D0:1:2 "},
      {Aggregation::Socket, "S0:3:13 S1:1:2 "},
  };
  for (const auto& [by, expected] : cases) {
    std::string found;
    for (const Row& row : period_of({cycles()}, readings, by, {.sys = sys.path()}).rows) {
      found += fmt::format("{}:{}:{} ", row.place, row.cpus, static_cast<u64>(row.count.estimate));
    }
    EXPECT_EQ(found, expected);
  }
}

TEST(Aggregation, MergesTheBoxesOfAnUncoreEvent) {
  std::vector<CountedEvent> boxes(2, event("cas_count_read", 20, 4));
  for (size_t i = 0; i < boxes.size(); ++i) {
    boxes[i].spec.pmu = fmt::format("uncore_imc_{}", i);
    boxes[i].spec.cpu_wide_only = true;
  }
  const Period period = period_of(boxes, {{0, OfCpu{0}, {3, 5, 5}}, {1, OfCpu{0}, {4, 5, 5}}});
  ASSERT_EQ(period.rows.size(), 1U);
  EXPECT_EQ(metric_of(period.rows[0]), "3.50 M/sec");
}

TEST(Metrics, PairOnlyLikeWithLike) {
  const auto hardware = [](u64 config) { return event("", PERF_TYPE_HARDWARE, config); };
  const auto cache = [](u64 config) { return event("", PERF_TYPE_HW_CACHE, config); };
  const u64 miss = 1 << 16;
  const struct {
    CountedEvent whole;  // counts 1000
    CountedEvent part;   // counts 250
    std::string metric;
  } cases[] = {
      {cycles(), task_clock(), "0.12 CPUs utilized"},
      {task_clock(), cycles(), "0.25 GHz"},
      {task_clock(), user_only(cycles()), "250.00 M/sec"},
      {in_cgroup(task_clock(), "a"), cycles(), ""},
      {cycles(), instructions(), "0.25 insn per cycle"},
      {user_only(cycles()), user_only(instructions()), "0.25 insn per cycle"},
      {cycles(), user_only(instructions()), ""},
      {in_cgroup(cycles(), "a"), in_cgroup(instructions(), "a"), "0.25 insn per cycle"},
      {in_cgroup(cycles(), "a"), in_cgroup(instructions(), "b"), ""},
      {on_core_type(cycles(), "cpu_atom", 8), on_core_type(instructions(), "cpu_atom", 8), "0.25 insn per cycle"},
      {on_core_type(cycles(), "cpu_core", 4), on_core_type(instructions(), "cpu_atom", 8), ""},
      {hardware(PERF_COUNT_HW_BRANCH_INSTRUCTIONS), hardware(PERF_COUNT_HW_BRANCH_MISSES), "25.00 of all branches"},
      {hardware(PERF_COUNT_HW_CACHE_REFERENCES), hardware(PERF_COUNT_HW_CACHE_MISSES), "25.00 of all cache refs"},
      {cycles(), hardware(PERF_COUNT_HW_STALLED_CYCLES_BACKEND), "25.00 backend cycles idle"},
      {cache(PERF_COUNT_HW_CACHE_LL), cache(PERF_COUNT_HW_CACHE_LL | miss), "25.00 of all LL-cache accesses"},
      {cache(PERF_COUNT_HW_CACHE_L1D), cache(PERF_COUNT_HW_CACHE_LL | miss), ""},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(metric_of(period_counting({c.whole, c.part}, {1000, 250}).rows[1]), c.metric) << "case " << &c - cases;
  }
  EXPECT_EQ(metric_of(period_counting({cycles(), instructions()}, {0, 250}).rows[1]), "");
  const std::vector<Reading> apart = {{0, OfCpu{0}, {10, 5, 5}}, {1, OfCpu{1}, {10, 5, 5}}};
  EXPECT_EQ(metric_of(period_of({cycles(), instructions()}, apart, Aggregation::Cpu).rows[1]), "");
}

TEST(Repeats, GiveTheMeanAndItsStandardError) {
  RunAverager averager;
  // The third run never got a counter, and the fourth was idle.
  for (const CounterValue& value : {CounterValue{10, 5, 5}, {20, 5, 5}, {0, 5, 0}, {0, 0, 0}}) {
    must(averager.add(period_of({cycles()}, {{0, kTask, value}})));
  }
  const Period mean = averager.mean();
  EXPECT_EQ(mean.repeats->runs, 4U);
  EXPECT_EQ(mean.rows[0].count.estimate, 10);
  EXPECT_NEAR(mean.rows[0].deviation_percent, 57.735, 0.001);
  EXPECT_TRUE(contains(error_text(averager.add(Period())), "CPUs changed"));
}

TEST(HiddenCounts, AreNeverZero) {
  const std::vector<CountedEvent> events = {
      user_only(event("cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES)),
      user_only(event("migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS)),
      user_only(event("sched:sched_switch", PERF_TYPE_TRACEPOINT, 1)),
      user_only(event("syscalls:sys_enter_read", PERF_TYPE_TRACEPOINT, 2)),
      user_only(event("probe_app:main", PERF_TYPE_TRACEPOINT, 3))};
  for (const std::optional<u64> switches : {std::optional<u64>(), std::optional<u64>(12)}) {
    Period period = period_counting(events, {0, 0, 0, 0, 5});
    replace_hidden_counts(period, switches);
    std::string found;
    for (const Row& row : period.rows) {
      found += row.count.counted() ? std::to_string(static_cast<u64>(row.count.estimate)) + " " : "- ";
    }
    EXPECT_EQ(found, switches ? "12 - - 0 5 " : "- - - 0 5 ");
  }
}

TEST(Output, ShowsMultiplexedHardwareEvents) {
  const Period period =
      period_of({task_clock(), cycles(), instructions()},
                {{0, kTask, {1000, 1000, 1000}}, {1, kTask, {1500, 1000, 500}}, {2, kTask, {1500, 1000, 250}}});
  EXPECT_EQ(written(make_table_writer({}, "'x'", true), period), R"(
 Performance counter stats for 'x':

              0.00 msec task-clock                       #    0.500 CPUs utilized
             3,000      cycles                           #    3.000 GHz                      (50.00%)
             6,000      instructions                     #    2.00  insn per cycle           (25.00%)

       0.000002000 seconds time elapsed

)");
  EXPECT_TRUE(contains(written(make_csv_writer({.scaled = false}, ";"), period),
                       "\n1500;;instructions;250;25.00;2.00;insn per cycle\n"));
}

TEST(Output, KeepsNamesAsText) {
  const Period period = period_counting({in_cgroup(event("cpu/a=1,b=2/", 4, 0), "=\"x\n\x1b[2J")}, {1});
  EXPECT_EQ(written(make_csv_writer({}, ","), period), R"(1,,"cpu/a=1,b=2/","\x3d""x\x0a\x1b[2J",1000,100.00,,)"
                                                       "\n");
  EXPECT_TRUE(contains(written(make_table_writer({}, "", false), period), R"(="x\x0a\x1b[2J)"));
  EXPECT_TRUE(contains(written(make_json_writer({}), period), R"("cgroup":"=\"x\n\u001B[2J")"));
}

// Scaling the whole run instead would make the total fall when the event gets a counter to itself.
TEST(PrometheusTotals, ScalesEachIntervalByItselfAndUsesBaseUnits) {
  CountedEvent reads = event("reads", 20, 0);
  reads.spec.unit = "MiB";
  reads.spec.scale = 64.0 / (1 << 20);
  PrometheusTotals totals({});
  const auto after = [&](Count count) {
    totals.add({.events = {cycles(), reads}, .rows = {{.event = 0, .count = count}, {.event = 1, .count = count}}});
    return totals.text({});
  };
  const auto has = [](const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; };
  const Count starved{.state = State::NotCounted, .enabled_ns = 100};
  EXPECT_FALSE(has(after(starved), "prof_events_total"));
  for (const Count& count :
       {Count{State::Counted, 100, 1000, 100, 10}, Count{State::Counted, 0, 0, 100, 100}, starved}) {
    const std::string text = after(count);
    EXPECT_TRUE(has(text, "prof_events_total{cgroup=\"\",event=\"cycles\"} 1000\n")) << text;
    EXPECT_TRUE(has(text, "prof_event_bytes_total{cgroup=\"\",event=\"reads\"} 64000\n")) << text;
  }
}

}  // namespace
}  // namespace prof
