// Targets, plans and the opener together, on a fake machine with four CPUs.
#include "events/opener.h"

#include <set>

#include "unit/support/fake_kernel.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

using Seen = FakeKernel::Event;
using IfUnsupported = EventSpec::IfUnsupported;
constexpr int kCommand = 500;

EventSpec counted(std::string name, u32 type = PERF_TYPE_SOFTWARE, u64 config = PERF_COUNT_SW_CPU_CLOCK) {
  return {.name = std::move(name), .attr = {.type = type, .config = config}};
}

EventSpec sampled(std::string name, u32 type = PERF_TYPE_SOFTWARE, size_t ring = 0) {
  EventSpec spec = counted(std::move(name), type);
  spec.ring = ring;
  spec.attr.sample_period = 100000;
  spec.attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_CALLCHAIN;
  return spec;
}

EventSpec member(EventSpec spec) {
  spec.in_group = true;
  return spec;
}

std::string text_of(std::span<const Notice> notices) {
  std::string text;
  for (const Notice& notice : notices) text += notice.message + "\n" + notice.remedy + "\n";
  return text;
}

struct OpenerTest : testing::Test {
  TempDir machine;
  Roots roots{machine.path() + "/sys", machine.path() + "/proc"};
  FakeKernel kernel;
  TargetRequest request{.command = {"true"}};
  PlanOptions options{.rings = {{.data_pages = 8}}};

  OpenerTest() {
    machine.write("sys/devices/system/cpu/online", "0-3\n");
    machine.write("proc/sys/kernel/perf_event_paranoid", "2\n");
    for (const int tid : {100, 101}) add_thread(100, tid);
  }

  void add_thread(int pid, int tid, char state = 'S') {
    machine.write(fmt::format("proc/{}/task/{}/comm", pid, tid), "server\n");
    machine.write(fmt::format("proc/{}/status", tid), fmt::format("State:\t{}\nTgid:\t{}\n", state, pid));
  }
  Result<Target> target() {
    return resolve_target(request, request.command.empty() ? std::nullopt : std::optional(kCommand), roots);
  }
  Result<EventPlan> plan(std::vector<EventSpec> specs) {
    return plan_events(std::move(specs), must(target()), options);
  }
  Result<EventSet> open(std::vector<EventSpec> specs) {
    return open_events(must(plan(std::move(specs))), kernel, roots);
  }
  Seen& seen(const OpenEvent& event, size_t counter = 0) { return kernel.event(event.counters.at(counter).fd.get()); }
};

TEST_F(OpenerTest, ChoosesTheTarget) {
  using Kind = Target::Kind;
  const struct {
    TargetRequest request;
    Kind kind;
    size_t threads;
    size_t cpus;
    std::string_view notice;
  } cases[] = {
      {{}, Kind::CpuWide, 0, 4},
      {{.command = {"x"}}, Kind::Launched, 1, 4},
      {{.command = {"x"}, .all_cpus = true}, Kind::CpuWide, 0, 4},
      {{.command = {"x"}, .cpus = CpuList{1, 2}}, Kind::CpuWide, 0, 2},
      {{.command = {"x"}, .pids = {100}}, Kind::Attached, 2, 4},
      {{.pids = {100, 100}, .tids = {101}}, Kind::Attached, 2, 4},
      {{.tids = {101}}, Kind::Attached, 1, 4},
      {{.pids = {101}}, Kind::Attached, 2, 4, "101 is a thread of process 100"},
      {{.pids = {100}, .all_cpus = true}, Kind::Attached, 2, 4, "-p overrides -a"},
      {{.tids = {100}, .cpus = CpuList{1}}, Kind::Attached, 1, 4, "-t overrides -C"},
      {{.pids = {100}, .all_cpus = true, .has_cgroups = true}, Kind::CpuWide, 0, 4},
      {{.has_cgroups = true}, Kind::CpuWide, 0, 4},
  };
  for (const auto& expected : cases) {
    SCOPED_TRACE(&expected - cases);
    request = expected.request;
    const Target found = must(target());
    EXPECT_EQ(found.kind, expected.kind);
    EXPECT_EQ(found.threads.size(), expected.threads);
    EXPECT_EQ(found.cpus.size(), expected.cpus);
    EXPECT_EQ(found.notices.empty(), expected.notice.empty());
    EXPECT_TRUE(contains(text_of(found.notices), expected.notice));
  }
}

TEST_F(OpenerTest, RefusesTargetsThatCannotBeMeasured) {
  add_thread(200, 200, 'Z');
  const std::pair<TargetRequest, std::string_view> cases[] = {
      {{.command = {"x"}, .has_cgroups = true}, "add -a"},
      {{.pids = {100}, .has_cgroups = true}, "add -a"},
      {{.pids = {100, 7}}, "there is no process 7"},
      {{.tids = {7}}, "there is no thread 7"},
      {{.pids = {200}}, "process 200 (server) has already exited"},
      {{.cpus = CpuList{3, 4, 5}}, "CPUs 4-5 are offline or do not exist\nthe online CPUs are 0-3"},
  };
  for (const auto& [bad, message] : cases) {
    request = bad;
    EXPECT_TRUE(contains(error_text(target()), message));
  }
}

TEST_F(OpenerTest, CountsTasksAnywhereAndSamplesThemOnEachCpu) {
  const EventSet set = must(open({counted("a"), sampled("b")}));
  ASSERT_EQ(set.events()[0].counters.size(), 1U);
  EXPECT_EQ(seen(set.events()[0]).cpu, -1);
  ASSERT_EQ(set.events()[1].counters.size(), 4U);
  const Seen& last = seen(set.events()[1], 3);
  EXPECT_EQ(std::pair(last.pid, last.cpu), std::pair(kCommand, 3));
  EXPECT_TRUE(last.attr.inherit && last.attr.enable_on_exec && !last.enabled);
  EXPECT_EQ(set.events()[1].counters[3].id, last.id);
  EXPECT_EQ(text_of(set.notices()), "");
}

TEST_F(OpenerTest, SamplingChosenThreadsDoesNotInheritUnlessAsked) {
  request = {.tids = {101}};
  const EventPlan plain = must(plan({counted("a"), sampled("b")}));
  EXPECT_TRUE(plain.events[0].spec.attr.inherit);
  EXPECT_FALSE(plain.events[1].spec.attr.inherit);
  request.inherit_given = true;
  EXPECT_TRUE(must(plan({sampled("b")})).events[0].spec.attr.inherit);
}

TEST_F(OpenerTest, SharesARingForEachFamilyAndCpuOrThread) {
  request = {.pids = {100}};
  options.rings.push_back({.data_pages = 2, .wake_share = 0});
  EventSet set = must(open({sampled("a"), sampled("b"), sampled("c", PERF_TYPE_SOFTWARE, 1)}));
  ASSERT_EQ(set.rings().size(), 8U);
  for (const OpenRing& ring : set.rings()) {
    EXPECT_EQ(ring.descriptors.size(), ring.family == 0 ? 4U : 2U);
    EXPECT_EQ(ring.ring.size(), (ring.family == 0 ? 8 : 2) * page_size());
    const Seen& writer = kernel.event(ring.descriptors.back());
    EXPECT_EQ(writer.output, ring.descriptors.front());
    EXPECT_EQ(writer.attr.wakeup_watermark, ring.family == 0 ? 4 * page_size() : 1);
  }
  request.per_thread = true;
  EventSet per_thread = must(open({sampled("a"), sampled("b")}));
  ASSERT_EQ(per_thread.rings().size(), 2U);
  EXPECT_EQ(per_thread.rings()[1].scope, Scope(OfThread{{100, 101}}));
}

TEST_F(OpenerTest, MapsAuxAreas) {
  options.rings = {{.data_pages = 4}, {.aux_pages = 16, .aux_overwrite = true}, {.data_pages = 1, .aux_pages = 2}};
  EventSet set = must(open({sampled("a"), sampled("snapshot", 9, 1), sampled("stream", 9, 2)}));
  EXPECT_TRUE(seen(set.events()[1]).writable && !seen(set.events()[1]).aux_writable);
  EXPECT_TRUE(seen(set.events()[2]).aux_writable);
  const OpenRing& snapshot = set.rings()[4];
  EXPECT_EQ(snapshot.ring.size(), 0U);
  EXPECT_EQ(snapshot.ring.control().aux_offset, page_size());
  EXPECT_EQ(snapshot.aux.bytes().size(), 16 * page_size());
}

TEST_F(OpenerTest, HonoursEachPmusCpus) {
  EventSpec core = sampled("cpu_core/cycles/"), atom = sampled("cpu_atom/cycles/"), uncore = counted("imc/reads/");
  core.cpus = {0, 1};
  atom.cpus = {2, 3};
  core.one_core_type = atom.one_core_type = uncore.cpu_wide_only = true;
  uncore.cpus = {0};
  const EventPlan launched = must(plan({core, atom, member(sampled("cs")), uncore}));
  const TargetThread command{kCommand, kCommand};
  EXPECT_EQ(launched.events[1].scopes, (std::vector<Scope>{OfThread{command, 2}, OfThread{command, 3}}));
  EXPECT_EQ(launched.events[2].scopes, launched.events[1].scopes);
  EXPECT_EQ(launched.events[3].scopes, std::vector<Scope>{OfCpu{0}});
  EXPECT_TRUE(contains(text_of(launched.notices), "imc/reads/ is measured for the whole machine"));

  request = {.cpus = CpuList{1}};
  EventSpec side_band = sampled("dummy");
  side_band.whole_machine = side_band.tracking = true;
  const EventPlan one_cpu = must(plan({core, atom, side_band}));
  EXPECT_EQ(one_cpu.events[0].scopes, std::vector<Scope>{OfCpu{1}});
  EXPECT_TRUE(one_cpu.events[1].scopes.empty());
  EXPECT_EQ(one_cpu.events[2].scopes.size(), 4U);
  EXPECT_TRUE(contains(error_text(plan({atom, side_band})), "CPUs 2-3"));
  EXPECT_TRUE(contains(error_text(plan({core, uncore})), "opens on CPUs 0"));
}

TEST_F(OpenerTest, StartsEachEventAtItsTime) {
  EventSpec tracking = sampled("dummy"), machine_wide = sampled("dummy");
  tracking.tracking = machine_wide.tracking = machine_wide.whole_machine = true;
  options.delayed = true;
  EventSet set = must(open({sampled("a"), tracking, machine_wide}));
  const auto enabled = [&] {
    std::string states;
    for (const OpenEvent& event : set.events())
      states += seen(event).enabled ? '1' : seen(event).attr.enable_on_exec ? 'x' : '0';
    return states;
  };
  EXPECT_EQ(enabled(), "0x0");
  must(set.start_tracking());
  EXPECT_EQ(enabled(), "0x1");
  must(set.enable());
  EXPECT_EQ(enabled(), "1x1");
  must(set.disable());
  EXPECT_EQ(enabled(), "0x1");
  set.stop();
  EXPECT_EQ(enabled(), "0x0");
}

TEST_F(OpenerTest, OpensCgroupsThroughTheirDirectories) {
  request = {.has_cgroups = true};
  EventSpec web = counted("a");
  web.cgroup = Cgroup{.name = "web", .directory = machine.make_directory("web")};
  const EventSet set = must(open({web, counted("a")}));
  EXPECT_EQ(seen(set.events()[0]).flags, PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP);
  EXPECT_GE(seen(set.events()[0]).pid, 0);
  EXPECT_EQ(seen(set.events()[1]).pid, -1);
  EXPECT_TRUE(contains(error_text(plan({web, member(counted("b"))})), "not in one cgroup"));

  kernel.refuse = [](const Seen&) { return ENOENT; };
  web.if_unsupported = IfUnsupported::Mark;
  EXPECT_TRUE(contains(error_text(open({web})), "the cgroup has been removed"));
}

TEST_F(OpenerTest, DropsExactlyTheFeaturesThatAKernelLacks) {
  EventSpec spec = sampled("a");
  spec.attr.read_format = PERF_FORMAT_ID | kFormatLost;
  spec.attr.build_id = spec.attr.cgroup = spec.attr.ksymbol = spec.attr.bpf_event = spec.attr.comm_exec = 1;
  spec.attr.mmap2 = spec.attr.exclude_guest = 1;
  const auto features = [](const Attr& a) {
    unsigned bits = 0;
    for (const u64 set : std::initializer_list<u64>{a.read_format & kFormatLost, a.build_id, a.cgroup, a.ksymbol,
                                                    a.bpf_event, a.comm_exec, a.mmap2, a.exclude_guest}) {
      bits = bits << 1 | (set != 0);
    }
    return bits;
  };
  for (unsigned lacking = 0; lacking < 256; ++lacking) {
    kernel.refuse = [&](const Seen& event) { return (features(event.attr) & lacking) != 0 ? EINVAL : 0; };
    const EventSet set = must(open({spec, spec}));
    for (const OpenEvent& event : set.events()) {
      ASSERT_EQ(features(event.spec.attr), 255 & ~lacking);
      ASSERT_EQ(features(seen(event, 3).attr), 255 & ~lacking);
    }
    ASSERT_EQ(bool{contains(text_of(set.notices()), "which cgroup")}, (lacking & 32) != 0);
  }
}

TEST_F(OpenerTest, LearnsOnceAndKeepsReadFormatsAlike) {
  EventSpec spec = sampled("a"), picky = sampled("b", 9);
  spec.attr.read_format = picky.attr.read_format = kFormatLost;
  kernel.refuse = [](const Seen& event) { return event.attr.read_format != 0 ? EINVAL : 0; };
  must(open(std::vector(50, spec)));
  EXPECT_LE(kernel.open_calls, 50 * 4 + 3U);

  kernel.refuse = [](const Seen& event) {
    return (event.attr.read_format & kFormatLost) != 0 && event.attr.type == 9 ? EINVAL : 0;
  };
  const EventSet set = must(open({spec, picky}));
  EXPECT_EQ(seen(set.events()[0]).attr.read_format & kFormatLost, 0U);
}

TEST_F(OpenerTest, NeverDropsInSilenceWhatTheUserAskedFor) {
  EventSpec spec = sampled("cycles:H");
  spec.attr.exclude_guest = 1;
  spec.attr.sample_max_stack = 20;
  kernel.refuse = [](const Seen& event) {
    return event.attr.sample_max_stack != 0 ? E2BIG : event.attr.exclude_guest || event.attr.use_clockid ? EINVAL : 0;
  };
  const std::string notices = text_of(must(open({spec})).notices());
  EXPECT_TRUE(contains(notices, "cycles:H includes guests"));
  EXPECT_TRUE(contains(notices, "depth limit"));
  spec.attr.use_clockid = 1;
  EXPECT_TRUE(contains(error_text(open({spec})), "refuses the chosen clock"));
}

TEST_F(OpenerTest, KeepsWithinTheKernelsRateAndDepth) {
  machine.write("proc/sys/kernel/perf_event_max_sample_rate", "500\n");
  machine.write("proc/sys/kernel/perf_event_max_stack", "127\n");
  EventSpec spec = sampled("a");
  spec.attr.freq = 1;
  spec.attr.sample_max_stack = 200;
  const EventSet set = must(open({spec, spec, sampled("by period")}));
  EXPECT_EQ(seen(set.events()[1]).attr.sample_freq, 500U);
  EXPECT_EQ(seen(set.events()[1]).attr.sample_max_stack, 127);
  EXPECT_EQ(seen(set.events()[2]).attr.sample_period, 100000U);
  EXPECT_EQ(set.notices().size(), 2U);
}

TEST_F(OpenerTest, LowersPrecisionOnlyForP) {
  kernel.refuse = [](const Seen& event) { return event.attr.precise_ip > 1 ? EOPNOTSUPP : 0; };
  EventSpec spec = sampled("cycles:pp", PERF_TYPE_HARDWARE);
  spec.attr.precise_ip = 2;
  EXPECT_TRUE(contains(error_text(open({spec})), "fewer p modifiers"));
  spec.highest_precision = true;
  EXPECT_EQ(must(open({spec})).events()[0].spec.attr.precise_ip, 1U);
}

TEST_F(OpenerTest, WithoutAPmuFailsMarksOrSubstitutes) {
  kernel.refuse = [](const Seen& event) { return event.attr.type == PERF_TYPE_HARDWARE ? ENOENT : 0; };
  EventSpec cycles = sampled("cycles", PERF_TYPE_HARDWARE);
  EXPECT_TRUE(contains(error_text(open({cycles})), "cannot sample cycles: this machine does not support it"));

  cycles.if_unsupported = IfUnsupported::UseCpuClock;
  const EventSet substituted = must(open({cycles}));
  EXPECT_EQ(substituted.events()[0].spec.name, "cpu-clock");
  EXPECT_TRUE(is_clock(seen(substituted.events()[0]).attr));
  EXPECT_TRUE(contains(text_of(substituted.notices()), "cpu-clock is sampled instead"));

  cycles.if_unsupported = IfUnsupported::Mark;
  const EventSet marked = must(open({cycles, member(counted("a")), member(counted("b"))}));
  EXPECT_FALSE(marked.events()[0].supported);
  EXPECT_TRUE(marked.events()[0].counters.empty());
  EXPECT_TRUE(seen(marked.events()[1]).attr.disabled && seen(marked.events()[1]).attr.enable_on_exec);
  EXPECT_EQ(seen(marked.events()[2], 2).group, marked.events()[1].counters[2].fd.get());
}

TEST_F(OpenerTest, AGroupThatIsTooLargeIsNotCalledUnsupported) {
  kernel.refuse = [](const Seen& event) { return event.group >= 0 ? EINVAL : 0; };
  EventSpec spec = counted("branches", PERF_TYPE_HARDWARE);
  spec.if_unsupported = IfUnsupported::Mark;
  EXPECT_TRUE(contains(error_text(open({spec, member(spec)})), "does not fit in its group"));
}

TEST_F(OpenerTest, RefusesAGroupThatFitsOnlyWithoutItsDisabledLeader) {
  kernel.refuse = [&](const Seen& event) {
    return event.group >= 0 && kernel.event(event.group).attr.enable_on_exec ? EINVAL : 0;
  };
  const EventSpec spec = counted("branches", PERF_TYPE_HARDWARE);
  EXPECT_TRUE(contains(error_text(open({spec, member(spec)})), "does not fit in its group"));
}

TEST_F(OpenerTest, NarrowsAnOrdinaryUserToUserSpace) {
  kernel.refuse = [](const Seen& event) {
    if ((event.attr.read_format & kFormatLost) != 0) return EINVAL;
    const bool kernel_chain =
        (event.attr.sample_type & PERF_SAMPLE_CALLCHAIN) != 0 && !event.attr.exclude_callchain_kernel;
    return !event.attr.exclude_kernel || kernel_chain || event.pid < 0 ? EACCES : 0;
  };
  const std::pair<std::string, std::string> names[] = {{"cycles", "cycles:u"},
                                                       {"cycles:pp", "cycles:ppu"},
                                                       {"cpu/event=1/", "cpu/event=1/u"},
                                                       {"sched:sched_switch", "sched:sched_switch:u"},
                                                       {"mem:0x10:w", "mem:0x10:w:u"}};
  for (const auto& [typed, shown] : names) {
    EventSpec spec = sampled(typed);
    spec.attr.read_format = kFormatLost;
    const EventSet set = must(open({spec, spec}));
    EXPECT_EQ(set.events()[1].spec.name, shown);
    EXPECT_TRUE(set.events()[1].kernel_hidden);
    ASSERT_EQ(set.notices().size(), 1U);
    EXPECT_TRUE(contains(text_of(set.notices()), "kernel time is not shown"));
  }

  EventSpec chosen = sampled("cycles:u");
  chosen.levels_given = true;
  EXPECT_TRUE(contains(error_text(open({chosen})), "perf_event_paranoid <= 1 (it is 2)"));
  chosen.attr.exclude_kernel = 1;
  EXPECT_EQ(text_of(must(open({chosen})).notices()), "");
  request.all_cpus = true;
  EXPECT_TRUE(contains(error_text(open({counted("cycles")})),
                       "cannot count cycles on CPU 0: permission denied\nmeasuring whole CPUs needs"));
}

TEST_F(OpenerTest, ExplainsRefusals) {
  machine.write("proc/self/status", "CapEff:\t0000000000000000\nSeccomp:\t2\n");
  machine.write("proc/sys/kernel/perf_event_paranoid", "3\n");
  const std::tuple<int, u32, std::string_view> cases[] = {
      {EPERM, PERF_TYPE_SOFTWARE, "--cap-add PERFMON"},
      {EACCES, PERF_TYPE_SOFTWARE, "perf_event_paranoid <= 2 (it is 3)"},
      {EBUSY, 9, "another profiler"},
      {ENOSPC, PERF_TYPE_BREAKPOINT, "no hardware breakpoint is free"},
      {EINVAL, PERF_TYPE_BREAKPOINT, "aligned"},
      {EMFILE, PERF_TYPE_SOFTWARE, "ulimit -n 17"},
      {ESRCH, PERF_TYPE_SOFTWARE, "the target exited"},
  };
  for (const auto& [error, type, message] : cases) {
    kernel.refuse = [error = error](const Seen&) { return error; };
    EXPECT_TRUE(contains(error_text(open({counted("a", type)})), message));
  }
}

TEST_F(OpenerTest, SetsFiltersOnEveryCounter) {
  EventSpec spec = sampled("sched:sched_switch", PERF_TYPE_TRACEPOINT);
  spec.filter = "prev_pid == 1";
  const EventSet set = must(open({spec}));
  EXPECT_EQ(seen(set.events()[0], 3).filter, spec.filter);
  spec.attr.type = PERF_TYPE_SOFTWARE;
  EXPECT_TRUE(contains(error_text(open({spec})), "refuses the filter 'prev_pid == 1'"));
}

TEST_F(OpenerTest, ShrinksEveryCpusRingAlikeToFitLockedMemory) {
  options.rings = {{.data_pages = 64, .least_data_pages = 4, .wake_share = 0.25}};
  kernel.lockable_pages = 4 * 17 + 10;
  {
    EventSet set = must(open({sampled("a")}));
    for (const OpenRing& ring : set.rings()) EXPECT_EQ(ring.ring.size(), 16 * page_size());
    EXPECT_EQ(seen(set.events()[0]).attr.wakeup_watermark, 4 * page_size());
    EXPECT_TRUE(contains(text_of(set.notices()), fmt::format("ulimit -l {}", 4 * 65 * page_size() / 1024)));
  }
  kernel.lockable_pages = 4 * 5 - 1;
  EXPECT_TRUE(contains(error_text(open({sampled("a")})), fmt::format("at least {} KB", 4 * 5 * page_size() / 1024)));
  options.rings[0].data_pages = size_t{1} << 36;
  EXPECT_TRUE(contains(error_text(open({sampled("a")})), "over half of the machine's"));
}

TEST_F(OpenerTest, AttachesOnceToEachThreadAsThreadsComeAndGo) {
  request = {.pids = {100}};
  kernel.refuse = [&](const Seen& event) {
    if (kernel.open_calls == 2) add_thread(100, 102);
    return event.pid == 100 ? ESRCH : 0;
  };
  const EventSet set = must(open({sampled("a"), member(sampled("b"))}));
  for (const OpenEvent& event : set.events()) {
    std::multiset<int> tids;
    for (const Counter& counter : event.counters) tids.insert(thread_of(counter.scope)->tid);
    EXPECT_EQ(tids, (std::multiset{101, 101, 101, 101, 102, 102, 102, 102}));
  }
  EXPECT_EQ(text_of(set.notices()), "");

  int next_tid = 103;
  kernel.refuse = [&](const Seen& event) {
    if (event.pid == 100) add_thread(100, next_tid++);
    return 0;
  };
  EXPECT_TRUE(
      contains(text_of(must(open({counted("a")})).notices()), "1 thread that started while prof was attaching"));
}

TEST_F(OpenerTest, ReadsEachMembersOwnCount) {
  EventSpec spec = counted("a");
  spec.attr.read_format = PERF_FORMAT_GROUP;
  const EventSet set = must(open({spec, member(spec)}));
  const OpenEvent& second = set.events()[1];
  EXPECT_EQ(must(set.read(second, second.counters[0])).running_ns, 0U);
  seen(second).reading = {2, 1000, 900, 11, 22};
  EXPECT_EQ(must(set.read(second, second.counters[0])).value, 22U);
  EXPECT_EQ(must(set.read(second, second.counters[0])).running_ns, 900U);
}

}  // namespace
}  // namespace prof
