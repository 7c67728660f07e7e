#include "session/trace_plan.h"

#include "events/opener.h"
#include "events/syntax.h"
#include "session/address_filter.h"
#include "unit/support/fake_kernel.h"
#include "unit/support/sysfs_fixture.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

class TracePlanTest : public testing::Test {
 protected:
  TracePlanTest() {
    sysfs_.add_pmu("intel_pt", 11,
                   {{"nr_addr_filters", "2"},
                    {"tsc_art_ratio", "208:2"},
                    {"max_nonturbo_ratio", "26"},
                    {"format/pt", "config:0"},
                    {"format/cyc", "config:1"},
                    {"format/fup_on_ptw", "config:5"},
                    {"format/mtc", "config:9"},
                    {"format/tsc", "config:10"},
                    {"format/noretcomp", "config:11"},
                    {"format/ptw", "config:12"},
                    {"format/branch", "config:13"},
                    {"format/mtc_period", "config:14-17"},
                    {"format/psb_period", "config:24-27"},
                    {"format/notnt", "config:55"},
                    {"caps/mtc", "1"},
                    {"caps/mtc_periods", "248"},
                    {"caps/psb_cyc", "1"},
                    {"caps/psb_periods", "16"},
                    {"caps/ptwrite", "1"},
                    {"caps/num_address_ranges", "2"}});
  }

  Result<TracePlan> plan(const std::string& events, const SamplingOptions& options = {}) {
    EventCatalog catalog(sysfs_.roots());
    const EventRequest request{events};
    return plan_tracing(PROF_TRY(parse_events({&request, 1}, catalog)), options, target_, catalog);
  }

  SysfsFixture sysfs_;
  Target target_{.cpus = {0, 1}, .online = {0, 1}};
};

TEST_F(TracePlanTest, TermsChangeOnlyTheirOwnDefaults) {
  // mtc_period is 3, and psb_period 2, the nearest below 3 that the caps have.
  const std::pair<const char*, u64> cases[] = {{"", 0x200e601},
                                               {"cyc,noretcomp", 0x200ee03},
                                               {"tsc=0,mtc=0", 0x200e001},
                                               {"psb_period=4,mtc_period=9", 0x4026601},
                                               {"psb_period=0", 0xe601},
                                               {"config=0x400", 0x400}};
  for (const auto& [terms, config] : cases)
    EXPECT_EQ(must(plan(fmt::format("intel_pt/{}/", terms))).sampling.specs[0].attr.config, config) << terms;
}

TEST_F(TracePlanTest, RefusesWhatCannotBeTraced) {
  const std::pair<const char*, const char*> cases[] = {{"intel_pt/psb_period=3/", "psb_period=3\nit takes 1, 2, 4"},
                                                       {"intel_pt/mtc_period=0/", "mtc_period=0\nit takes 3, 6, 9"},
                                                       {"intel_pt/notnt/", "does not have 'notnt'"},
                                                       {"intel_pt/fup_on_ptw/", "needs ptw"},
                                                       {"intel_pt/pt=0/", "leave out pt=0"},
                                                       {"intel_pt/period=5/", "no period"},
                                                       {"intel_pt", "needs its slashes"},
                                                       {"intel_pt//u,intel_pt//k", "only one Intel PT event"},
                                                       {"{intel_pt//,cs}", "cannot be in a group"}};
  for (const auto& [events, why] : cases) EXPECT_TRUE(contains(error_text(plan(events)), why));
  EXPECT_TRUE(contains(error_text(plan("intel_pt//", {.clock_given = true})), "-k cannot"));
  EXPECT_TRUE(contains(error_text(plan("cs", {.snapshot = true})), "--snapshot is for"));
  EXPECT_TRUE(contains(error_text(plan("intel_pt//", {.aux_bytes = 65536, .snapshot = true, .snapshot_bytes = 65537})),
                       "does not fit"));
}

TEST_F(TracePlanTest, TracesTheKernelOnlyWhenAsked) {
  for (const auto& [events, kernel] :
       {std::pair{"intel_pt//", false}, {"intel_pt//u", false}, {"intel_pt//uk", true}}) {
    const std::vector<EventSpec> specs = must(plan(events)).sampling.specs;
    EXPECT_EQ(specs[0].attr.exclude_kernel, !kernel) << events;
    EXPECT_EQ(specs[1].attr.text_poke, kernel) << events;
    EXPECT_TRUE(specs[0].attr.exclude_idle && specs[0].attr.exclude_hv && !specs[0].attr.exclude_user) << events;
  }
}

TEST_F(TracePlanTest, SampledEventsKeepTheirRingsAndTakeTheKernelsClock) {
  const TracePlan traced = must(plan("intel_pt//,cpu-clock"));
  const std::vector<EventSpec>& specs = traced.sampling.specs;
  ASSERT_EQ(specs.size(), 3U);
  EXPECT_EQ(specs[1].ring, kSampleRings);
  EXPECT_EQ(specs[1].attr.sample_freq, 999U);
  for (const EventSpec& spec : specs) {
    EXPECT_FALSE(spec.attr.use_clockid);
    EXPECT_EQ(spec.attr.context_switch, spec.tracking);
    EXPECT_EQ(spec.attr.read_format, specs[0].attr.read_format);
  }
  EXPECT_EQ(traced.info->switches, PtTraceInfo::Switches::CpuWide);
  EXPECT_EQ(traced.info->tsc_ctc_numerator, 208U);
  EXPECT_EQ(traced.info->tsc_ctc_denominator, 2U);
}

TEST_F(TracePlanTest, OnlyTheDefaultBufferShrinksToFitLockedMemory) {
  const auto open = [&](FakeKernel& kernel, const SamplingOptions& options) {
    SamplingPlan sampling = must(plan("intel_pt//", options)).sampling;
    kernel.lockable_pages = 2 * (size_t{256} << 10) / page_size();
    return open_events(must(plan_events(sampling.specs, target_, {sampling.rings})), kernel, sysfs_.roots());
  };
  FakeKernel kernel;
  EventSet events = must(open(kernel, {}));
  const OpenRing& ring = events.rings().front();
  EXPECT_EQ(ring.aux.bytes().size(), size_t{128} << 10);
  EXPECT_EQ(kernel.event(ring.descriptors[0]).attr.aux_watermark, 32U << 10);

  // Resuming after a truncation must not undo the user's "disable".
  events.resume(ring);
  EXPECT_FALSE(kernel.event(ring.descriptors[0]).enabled);
  must(events.enable());
  events.pause(ring);
  EXPECT_FALSE(kernel.event(ring.descriptors[0]).enabled);
  events.resume(ring);
  EXPECT_TRUE(kernel.event(ring.descriptors[0]).enabled);

  FakeKernel other;
  EXPECT_TRUE(contains(error_text(open(other, {.aux_bytes = 1 << 20})), "locked memory"));
}

TEST(AddressFilter, ResolvesTheKernelsFunctions) {
  const TempDir proc;
  proc.write("kallsyms", "1000 T first\n1040 t twice\n1100 t twice\t[module]\n1180 T last\n1200 D data\n");
  const auto resolve = [&](const char* text) {
    return resolve_address_filter(text, {2, false, true}, {"", proc.path()});
  };
  const std::pair<const char*, const char*> good[] = {
      {"filter first", "filter 0x1000/0x40"},
      {"filter first/last", "filter 0x1000/0x200"},
      {"tracestop twice #2, filter 4096 / 0x10", "stop 0x1100/0x80,filter 0x1000/0x10"},
      {"filter first / 8 stop last", "filter 0x1000/0x8,stop 0x1180/0x80"}};
  for (const auto& [text, resolved] : good) EXPECT_EQ(must(resolve(text)), resolved);
  const std::pair<const char*, const char*> bad[] = {
      {"start first", "no action 'start'"},
      {"filter", "lacks an address"},
      {"filter first @", "lacks a file"},
      {"filter data", "no function 'data'"},
      {"filter twice", "2 functions named"},
      {"filter twice #3", "2 functions named"},
      {"filter last/first", "comes before"},
      {"filter 0x10", "has no size"},
      {"filter main @ /bin/sh", "a whole CPU"},
      {"stop first,stop first,stop first", "3 ranges, and this processor takes 2"}};
  for (const auto& [text, why] : bad) EXPECT_TRUE(contains(error_text(resolve(text)), why));
}

TEST(TraceInfo, SurvivesItsRecordWithFiltersOfEveryLength) {
  PtTraceInfo info{11, {31, 5, 7, true}, PtTraceInfo::Switches::OfTasks, true, false, 1, 2, 3, 4, 5, 6, 7, 8, "", true};
  for (; info.filter.size() < 18; info.filter += 'x') {
    Buffer record;
    encode_trace_info(info, record);
    EXPECT_EQ(parse_trace_info(Record(record)), info);
  }
  Buffer record;
  encode_time_conversion(info.clock, record);
  EXPECT_EQ(parse_time_conversion(Record(record)), info.clock);
}

}  // namespace
}  // namespace prof
