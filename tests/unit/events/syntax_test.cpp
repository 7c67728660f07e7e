#include "events/syntax.h"

#include "base/text.h"
#include "records/generic_events.h"
#include "unit/support/sysfs_fixture.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

// "name type:config", then whatever else is set. A group's member starts with "+".
std::string describe(const EventSpec& spec) {
  const Attr& attr = spec.attr;
  std::string text = fmt::format("{}{} {}:{:x}", spec.in_group ? "+" : "", spec.name, attr.type, u64{attr.config});
  const std::pair<std::string_view, u64> numbers[] = {{"bp", attr.bp_type},
                                                      {"config1", attr.config1},
                                                      {"config2", attr.config2},
                                                      {"precise", attr.precise_ip},
                                                      {attr.freq ? "freq" : "period", attr.sample_period}};
  for (const auto& [name, value] : numbers) text += value != 0 ? fmt::format(" {}={:x}", name, value) : "";
  const std::pair<std::string_view, bool> flags[] = {
      {"-user", attr.exclude_user},   {"-kernel", attr.exclude_kernel}, {"-hv", attr.exclude_hv},
      {"-host", attr.exclude_host},   {"guests", !attr.exclude_guest},  {"-idle", attr.exclude_idle},
      {"pinned", attr.pinned},        {"exclusive", attr.exclusive},    {"highest", spec.highest_precision},
      {"reads", spec.leader_samples}, {"uncore", spec.cpu_wide_only},   {"hybrid", spec.one_core_type}};
  for (const auto& [name, set] : flags) text += set ? fmt::format(" {}", name) : "";
  return spec.cpus ? text + " on " + format_cpu_list(*spec.cpus) : text;
}

class Syntax : public testing::Test {
 protected:
  Result<std::vector<EventSpec>> parse(const std::vector<EventRequest>& requests) const {
    EventCatalog catalog(machine_.roots());
    return parse_events(requests, catalog);
  }

  void expect_events(const std::map<std::string, std::string>& cases) const {
    for (const auto& [text, expected] : cases) {
      const auto specs = parse({{text}});
      std::vector<std::string> described;
      for (const EventSpec& spec : specs.value_or(std::vector<EventSpec>())) described.push_back(describe(spec));
      EXPECT_EQ(specs ? join(described, "; ") : error_text(specs), expected) << text;
    }
  }

  void expect_refused(const std::map<std::string, std::string>& cases) const {
    for (const auto& [text, part] : cases) {
      const auto specs = parse({{text}});
      ASSERT_FALSE(specs) << text;
      EXPECT_TRUE(contains(error_text(specs), part)) << text;
      EXPECT_EQ(specs.error().exit_status, 2) << text;
    }
  }

  SysfsFixture machine_;
};

TEST_F(Syntax, AProbeMayHoldAnyPunctuation) {
  for (const std::string name : {"f", "ns::f(int, char*)@/opt/a b/lib.so", "std::map<int, int>::at", "A::operator<",
                                 "A::operator,(int, int)", "operator<<(A&, B<C<int>>)", "my_operator",
                                 "net/http.(*Server).Serve", "f::{lambda(int, int)#1}", "t[ai]ck*"}) {
    const auto specs =
        must(parse({{fmt::format("uprobe:{0} ,cs,{{cs,uprobe:{0}}},uprobe:{0}/name=x,period=3/", name)}}));
    ASSERT_EQ(specs.size(), 5U) << name;
    for (const size_t index : {0, 3, 4}) EXPECT_EQ(specs[index].probe, (ProbeRequest{.text = name}));
    EXPECT_EQ(describe(specs[4]), "x 1:9 period=3");
  }
  for (const std::string event : {"usdt:pg:start@/bin/pg", "sdt_pg:start@/bin/pg", "%sdt_pg:start@/bin/pg"})
    EXPECT_EQ(must(parse({{event}})).at(0).probe, (ProbeRequest{ProbeRequest::Kind::StaticProbe, "pg:start@/bin/pg"}));
  expect_refused({{"uprobe:,cs", "the name of a function"}, {"uprobe:f/freq=9/", "by frequency"}});
}

TEST_F(Syntax, GenericEvents) {
  expect_events({
      {"cycles, task-clock", "cycles 0:0; task-clock 1:1"},
      {"branches,branch-misses,ref-cycles", "branches 0:4; branch-misses 0:5; ref-cycles 0:9"},
      {"cs,dummy", "cs 1:3; dummy 1:9"},
      {"L1-dcache-load-misses", "L1-dcache-load-misses 3:10000"},
      {"llc-miss-write", "llc-miss-write 3:10102"},
      {"dTLB-speculative-read", "dTLB-speculative-read 3:203"},
      {"branch-loads", "branch-loads 3:5"},
      {"r1a8,r0x3c", "r1a8 4:1a8; r0x3c 4:3c"},
      {"cpu-clock/period=0x100/", "cpu-clock/period=0x100/ 1:0 period=100"},
      {"cycles/freq=16,name='a, b'/u", "a, b 0:0 freq=10 -kernel -hv"},
  });
}

TEST_F(Syntax, EveryListedNameParsesToItsNumbers) {
  for (const GenericEvent& event : list_generic_events()) {
    expect_events({{event.name, fmt::format("{} {}:{:x}", event.name, event.type, event.config)}});
  }
}

TEST_F(Syntax, ModifiersAndGroups) {
  expect_events({
      {"cycles:u", "cycles:u 0:0 -kernel -hv"},
      {"cycles:khpp", "cycles:khpp 0:0 precise=2 -user"},
      {"cycles:PI", "cycles:PI 0:0 precise=3 -idle highest"},
      {"cycles:G,cycles:H,cycles:GH", "cycles:G 0:0 -host guests; cycles:H 0:0; cycles:GH 0:0 guests"},
      {"{cycles,cs:k}:u,cs", "cycles:u 0:0 -kernel -hv; +cs:ku 1:3 -hv; cs 1:3"},
      {"pair{ cycles , cs }:DeS", "cycles:DeS 0:0 pinned exclusive reads; +cs:DeS 1:3 reads"},
      {"{cs},{cs,faults}", "cs 1:3; cs 1:3; +faults 1:2"},
  });
  const auto specs = must(parse({{"cycles:uk,cycles:p"}}));
  EXPECT_TRUE(specs[0].levels_given);
  EXPECT_FALSE(specs[1].levels_given);
}

TEST_F(Syntax, Breakpoints) {
  expect_events({
      {"mem:0x1000", "mem:0x1000 5:0 bp=3 config1=1000 config2=4"},
      {"mem:4096/8:w:u", "mem:4096/8:w:u 5:0 bp=2 config1=1000 config2=8 -kernel -hv"},
      {"mem:16:k", "mem:16:k 5:0 bp=3 config1=10 config2=4 -user -hv"},
      {"mem:16/2:x/name=entry/", "entry 5:0 bp=4 config1=10 config2=2"},
  });
}

TEST_F(Syntax, PmuTermsAndAliases) {
  machine_.add_server_pmus();
  expect_events({
      {"cpu/event=0x1c2,umask=3,edge/k", "cpu/event=0x1c2,umask=3,edge/k 4:1000403c2 -user -hv"},
      {"cpu/high=15,newer=0/", "cpu/high=15,newer=0/ 4:0 config2=f000000000000000"},
      {"cpu/umask=1,config=0xff3c/", "cpu/umask=1,config=0xff3c/ 4:13c"},
      {"cpu/ldlat=8,mem-loads/", "cpu/ldlat=8,mem-loads/ 4:1cd config1=8"},
      {"cpu/by-core,umask=7/", "cpu/by-core,umask=7/ 4:702"},
      {"cpu/r1a8/,cpu/cycles/", "cpu/r1a8/ 4:1a8; cpu/cycles/ 0:0"},
      {"mem-loads:p", "mem-loads:p 4:1cd config1=3 precise=1"},
      {"tsc,msr/TSC/,tsc/name=t/", "tsc 9:0 guests; msr/TSC/ 9:0 guests; t 9:0 guests"},
      {"msr/event=0xffffffffffffffff/", "msr/event=0xffffffffffffffff/ 9:ffffffffffffffff guests"},
      {"intel_pt//u", "intel_pt//u 11:400 -kernel -hv guests"},
      {"software/config=3/", "software/config=3/ 1:3"},
      {"energy-pkg", "energy-pkg 10:2 guests uncore on 0,8"},
      {"uncore_imc_1/reads/", "uncore_imc_1/reads/ 21:4 guests uncore on 0"},
  });
  const EventSpec energy = must(parse({{"power/energy-pkg/"}}))[0];
  EXPECT_EQ(energy.scale, 0x1p-32);
  EXPECT_EQ(energy.unit, "Joules");
  EXPECT_EQ(energy.pmu, "power");
}

TEST_F(Syntax, NumberedInstancesExpandAndGroupApart) {
  machine_.add_server_pmus();
  const std::string both = "uncore_imc_0/reads/ 20:4 guests uncore on 0; uncore_imc_1/reads/ 21:4 guests uncore on 0";
  expect_events({
      {"reads", both},
      {"imc/reads/", both},
      {"uncore_imc/reads/", both},
      {"uncore_imc_?/reads/", both},
      {"{reads,writes}",
       "uncore_imc_0/reads/ 20:4 guests uncore on 0; +uncore_imc_0/writes/ 20:5 guests uncore on 0; "
       "uncore_imc_1/reads/ 21:4 guests uncore on 0; +uncore_imc_1/writes/ 21:5 guests uncore on 0"},
  });
}

TEST_F(Syntax, HybridCpu) {
  machine_.add_hybrid_pmus();
  expect_events({
      {"cycles", "cpu_core/cycles/ 0:400000000 hybrid on 0-3; cpu_atom/cycles/ 0:a00000000 hybrid on 4-7"},
      {"r3c:p", "cpu_core/r3c/p 4:3c precise=1 hybrid on 0-3; cpu_atom/r3c/p 10:3c precise=1 hybrid on 4-7"},
      {"LLC-loads/period=9/",
       "cpu_core/LLC-loads,period=9/ 3:400000002 period=9 hybrid on 0-3; "
       "cpu_atom/LLC-loads,period=9/ 3:a00000002 period=9 hybrid on 4-7"},
      {"cpu_atom/instructions/", "cpu_atom/instructions/ 0:a00000001 hybrid on 4-7"},
      {"slots,cs", "cpu_core/slots/ 4:4 hybrid on 0-3; cs 1:3"},
      {"{cycles,cs,branches}",
       "cpu_core/cycles/ 0:400000000 hybrid on 0-3; +cpu_core/branches/ 0:400000004 hybrid on 0-3; "
       "cpu_atom/cycles/ 0:a00000000 hybrid on 4-7; +cpu_atom/branches/ 0:a00000004 hybrid on 4-7; cs 1:3"},
  });
  expect_refused({{"cpu/event=1/", "cpu_core/event=1/"}, {"cpu_core/cycles,event=1/", "no field 'event'"}});

  machine_.add_pmu("cpu_atom", 10, {{"cpus", ""}});
  expect_events({{"cycles", "cpu_core/cycles/ 0:400000000 hybrid on 0-3"}});
}

TEST_F(Syntax, ArmIsHybridOnlyWithTwoCorePmus) {
  machine_.add_pmu("armv8_cortex_a53", 8, {{"cpus", "0-3"}});
  expect_events({{"cycles", "cycles 0:0"}});
  machine_.add_pmu("armv8_cortex_a72", 9, {{"cpus", "4-5"}});
  expect_events({{"cycles",
                  "armv8_cortex_a53/cycles/ 0:800000000 hybrid on 0-3; "
                  "armv8_cortex_a72/cycles/ 0:900000000 hybrid on 4-5"}});
}

TEST_F(Syntax, Tracepoints) {
  expect_events({
      {"sched:sched_switch:k", "sched:sched_switch:k 2:12c -user -hv"},
      {"sched:*", "sched:sched_switch 2:12c; sched:sched_wakeup 2:12d"},
      {"{s*:*_[w]akeup/period=2/,rbd:map}", "sched:sched_wakeup/period=2/ 2:12d period=2; +rbd:map 2:190"},
  });
}

TEST_F(Syntax, FiltersAndPositionsFollowWhatWasTyped) {
  machine_.add_server_pmus();
  std::vector<std::string> seen;
  for (const EventSpec& spec : must(parse({{"cs,sched:*", "pid > 1"}, {"rbd:map"}, {"intel_pt//", "filter f"}}))) {
    seen.push_back(fmt::format("{}[{}]", spec.typed_position, spec.filter));
  }
  EXPECT_EQ(join(seen, " "), "0[] 1[pid > 1] 1[pid > 1] 2[] 3[filter f]");
  EXPECT_TRUE(contains(error_text(parse({{"rbd:map"}, {"cycles", "pid > 1"}})), "takes no filter"));
}

TEST_F(Syntax, TyposGetTheNearestName) {
  machine_.add_server_pmus();
  expect_refused({
      {"cycels", "did you mean 'cycles'?"},
      {"cs,cycels:u", "did you mean 'cycles'?"},
      {"L1-dcache-lods", "did you mean 'L1-dcache-loads'?"},
      {"energy-pgk", "did you mean 'energy-pkg'?"},
      {"pwer/energy-pkg/", "did you mean 'power'?"},
      {"cpu/umsk=1/", "did you mean 'umask'?"},
      {"cpu/mem-lods/", "did you mean 'mem-loads'?"},
      {"cs/perod=1/", "did you mean 'period'?"},
      {"sched:sched_swich", "did you mean 'sched:sched_switch'?"},
      {"sched_switch", "did you mean 'sched:sched_switch'?"},
      {"zzzzzz/x=1/", "the PMUs of this machine are breakpoint, cpu,"},
  });
}

TEST_F(Syntax, MistakesAreExplained) {
  machine_.add_server_pmus();
  expect_refused({
      {"", "expected an event at the end"},
      {"cs,,cs", "expected an event at ',cs'"},
      {"{cs,{cs}}", "expected an event"},
      {"{cs", "expected a closing }"},
      {"cpu/event=1", "expected a closing /"},
      {"cs cs", "expected a comma"},
      {"cs/name='a/", "expected a closing quote"},
      {std::string("cs\0x", 4), "printable"},
      {"cycles:x", "'x' is not a modifier"},
      {"{cycles:pp}:pp", "ppp"},
      {"cycles:u:k", "one colon"},
      {"iTLB-stores", "no such event"},
      {"r10000000000000000", "no such event"},
      {"cpu/event=0x1000/", "the greatest event of cpu is 4095"},
      {"cpu/event=-1/", "not a 64-bit number"},
      {"cpu/by-core/", "needs a value for 'umask'"},
      {"cpu/mem-loads,by-core/", "two events"},
      {"cpu/newer=1/", "config3"},
      {"cs/period=0/", "from 1"},
      {"cs/period/", "needs a value"},
      {"cs/call-graph=fp/", "does not support"},
      {"sched:enable", "no such tracepoint"},
      {"nothing:*", "no tracepoint matches"},
      {"mem:main", "not an address"},
      {"mem:16/0", "not a length"},
      {"mem:16:wx", "r, w, rw or x"},
  });
  EXPECT_TRUE(contains(error_text(parse({{"cpu/broken=1/"}})), "not a bit field"));
}

TEST_F(Syntax, InputIsBounded) {
  const auto repeated = [](const std::string& text, size_t count) { return join(std::vector(count, text), ","); };
  EXPECT_EQ(must(parse({{repeated("cs", kEventLimit)}})).size(), kEventLimit);
  EXPECT_TRUE(contains(error_text(parse({{repeated("cs", kEventLimit + 1)}})), "more than 8192 events"));
  EXPECT_TRUE(contains(error_text(parse({{repeated("cs", 30000)}})), "longer than"));
  EXPECT_TRUE(contains(error_text(parse({{std::string(256, 'a')}})), "at most 255 bytes"));
}

// The names are stored in recordings and shown in reports, from where people copy them.
TEST_F(Syntax, AnyAcceptedTextGivesNamesThatParseToTheSameEvents) {
  machine_.add_hybrid_pmus();
  const std::vector<std::string> pieces = {"cycles", "cs", "slots", "cpu_core/", "event=1", "/period=3/", "/",  ":u",
                                           "p",      ",",  "{",     "}",         "sched:*", "mem:8",      ":w", "r1"};
  EventCatalog catalog(machine_.roots());
  std::mt19937 random(1);
  size_t accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    EventRequest request;
    for (size_t count = 1 + random() % 5; count > 0; --count) request.text += pieces[random() % pieces.size()];
    for (EventSpec spec : parse_events({&request, 1}, catalog).value_or(std::vector<EventSpec>())) {
      const EventRequest again{spec.name};
      spec.in_group = false;
      ASSERT_EQ(describe(must(parse_events({&again, 1}, catalog)).at(0)), describe(spec)) << request.text;
      ++accepted;
    }
  }
  EXPECT_GT(accepted, 500U);
}

}  // namespace
}  // namespace prof
