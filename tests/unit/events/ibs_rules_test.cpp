// From an event's text to what the kernel is asked, on AMD machines of three ages.
#include "events/ibs_rules.h"

#include "events/opener.h"
#include "events/syntax.h"
#include "session/sampling_plan.h"
#include "unit/support/fake_kernel.h"
#include "unit/support/sysfs_fixture.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

enum class IbsAge { WholeCpusOnly, WithTasks, WithFilter };
constexpr u32 kOpType = 11;

struct IbsMachine {
  SysfsFixture sysfs;
  FakeKernel kernel;
  SamplingOptions options;
  bool privileged = true;
  Target target{.kind = Target::Kind::Launched};

  explicit IbsMachine(IbsAge age) {
    std::map<std::string, std::string> formats = {{"format/cnt_ctl", "config:19"}};
    if (age == IbsAge::WithFilter) formats["format/swfilt"] = "config2:0";
    sysfs.add_pmu("ibs_op", kOpType, formats);
    sysfs.add_pmu("ibs_fetch", 10, {{"format/rand_en", "config:57"}});
    target.threads = {{500, 500}};
    target.cpus = target.online = {0};
    kernel.refuse = [this, age](const FakeKernel::Event& event) {
      const Attr& attr = event.attr;
      if (!privileged && !attr.exclude_kernel) return EACCES;
      if (attr.type < 10) return 0;
      const bool filters = attr.exclude_user || attr.exclude_kernel || attr.exclude_hv;
      const bool refused = attr.exclude_guest || attr.exclude_host || attr.exclude_idle ||
                           (filters && !(age == IbsAge::WithFilter && attr.config2 == 1)) ||
                           (age == IbsAge::WholeCpusOnly && event.pid != -1) ||
                           (!attr.freq && attr.sample_period < 144);
      return refused ? EINVAL : 0;
    };
  }

  Result<EventSet> open(const std::string& text) {
    EventCatalog catalog(sysfs.roots());
    std::vector<EventSpec> specs = PROF_TRY(parse_events(std::vector<EventRequest>{{text}}, catalog));
    PROF_TRY(prepare_ibs_events(specs, options.period, catalog.pmus()));
    SamplingPlan plan = plan_sampling(std::move(specs), options, target);
    return open_events(PROF_TRY(plan_events(std::move(plan.specs), target, {plan.rings})), kernel, sysfs.roots());
  }
  Attr attr_of(const std::string& text) { return must(open(text)).events().front().spec.attr; }
};

TEST(IbsRules, RecordsRegistersAndNoChainUnlessAsked) {
  IbsMachine machine(IbsAge::WithTasks);
  constexpr u64 kFields = PERF_SAMPLE_RAW | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER;
  for (const char* text : {"ibs_op//", "ibs_op//P", "cycles:p", "cycles:pp", "cycles:P", "r76:p", "rc1:p"}) {
    const Attr attr = machine.attr_of(text);
    EXPECT_EQ(attr.type, kOpType) << text;
    EXPECT_EQ(attr.config, text[1] == 'c' ? u64{1} << 19 : 0) << text;
    EXPECT_EQ(attr.sample_type & kFields, PERF_SAMPLE_RAW) << text;
  }
  EXPECT_EQ(machine.attr_of("cycles").type, PERF_TYPE_HARDWARE);
  machine.options.call_graph_asked = true;
  EXPECT_EQ(machine.attr_of("ibs_fetch/rand_en/").sample_type & kFields, PERF_SAMPLE_RAW | PERF_SAMPLE_CALLCHAIN);
}

TEST(IbsRules, ExplainsEachRefusal) {
  const std::tuple<IbsAge, std::string, std::string_view> cases[] = {
      {IbsAge::WithFilter, "ibs_op/period=10001/", "the nearest are 10000 and 10016"},
      {IbsAge::WithFilter, "cycles/period=7/p", "the least is 16"},
      {IbsAge::WithFilter, "ibs_op/period=32/", "no period under 144"},
      {IbsAge::WithFilter, "ibs_fetch/config=0x100/", "its config holds a period"},
      {IbsAge::WithFilter, "ibs_op//G", "leave out G"},
      {IbsAge::WithFilter, "{ibs_op//,cycles:p}", "one event at a time"},
      {IbsAge::WithFilter, "cycles:ppp", "p and pp use IBS"},
      {IbsAge::WithFilter, "instructions:p", "only cycles, r76 and rc1"},
      {IbsAge::WithTasks, "ibs_op//u", "it has no swfilt"},
      {IbsAge::WithTasks, "cycles:kp", "it has no swfilt"},
      {IbsAge::WholeCpusOnly, "ibs_op//", "only whole CPUs: use -a"},
      {IbsAge::WholeCpusOnly, "cycles:p", "only whole CPUs: use -a"}};
  for (const auto& [age, text, remedy] : cases) EXPECT_TRUE(contains(error_text(IbsMachine(age).open(text)), remedy));
}

TEST(IbsRules, FiltersInSoftwareWhereTheKernelCan) {
  IbsMachine machine(IbsAge::WithFilter);
  EXPECT_EQ(machine.attr_of("ibs_op//").config2, 0U);
  EXPECT_EQ(machine.attr_of("ibs_op//k").config2, 1U);
  machine.privileged = false;
  EXPECT_TRUE(machine.attr_of("cycles:p").exclude_kernel);

  IbsMachine older(IbsAge::WithTasks);
  older.privileged = false;
  EXPECT_TRUE(contains(error_text(older.open("ibs_op//")), "needs root"));
}

TEST(IbsRules, BestPrecisionFallsBackToACounter) {
  IbsMachine machine(IbsAge::WholeCpusOnly);
  const EventSet events = must(machine.open("cycles:P"));
  const Attr& attr = events.events().front().spec.attr;
  EXPECT_EQ(attr.type, PERF_TYPE_HARDWARE);
  EXPECT_EQ(attr.precise_ip, 0U);
  EXPECT_TRUE(contains(events.notices().at(0).message, "cycles:P is not precise"));
  machine.target = {.kind = Target::Kind::CpuWide};
  machine.target.cpus = machine.target.online = {0};
  EXPECT_EQ(machine.attr_of("cycles:P").type, kOpType);
}

}  // namespace
}  // namespace prof
