#include "events/listing.h"

#include "unit/support/fake_kernel.h"
#include "unit/support/sysfs_fixture.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

EventListing list(const SysfsFixture& machine, const std::vector<std::string>& filters, int (*errno_for)(const Attr&)) {
  EventCatalog catalog(machine.roots());
  FakeKernel kernel;
  kernel.refuse = [&](const FakeKernel::Event& event) { return errno_for(event.attr); };
  return must(list_events(filters, catalog, kernel));
}

std::string printed(void (*print)(const EventListing&, Sink&), const EventListing& listing) {
  Sink out;
  print(listing, out);
  return out.text();
}

TEST(Listing, HasOnlyWhatEachCoreTypeOpens) {
  const SysfsFixture machine;
  machine.add_hybrid_pmus();
  const EventListing listing = list(machine, {"hw", "cache"}, [](const Attr& attr) {
    if (attr.type == PERF_TYPE_HW_CACHE) return attr.config == 0xa00000002 ? 0 : EINVAL;
    return static_cast<u32>(attr.config) == 0 || attr.config == 0x400000009 ? 0 : ENOENT;
  });
  EXPECT_EQ(printed(print_listing_names, listing), "cpu-cycles\ncycles\ncpu_core/ref-cycles/\ncpu_atom/LLC-loads/\n");
  EXPECT_TRUE(listing.notices.empty());
}

TEST(Listing, ARefusalIsNotTakenForAMissingPmu) {
  const EventListing listing = list(SysfsFixture(), {"hw"}, [](const Attr& /*attr*/) { return EACCES; });
  ASSERT_EQ(listing.notices.size(), 1U);
  EXPECT_TRUE(contains(listing.notices[0].message, "not listed"));
}

TEST(Listing, ShowsAliasesTracepointsAndForms) {
  const SysfsFixture machine;
  machine.add_server_pmus();
  const EventListing listing = list(machine, {"POWER", "sched:*p"}, [](const Attr& /*attr*/) { return 0; });
  EXPECT_EQ(printed(print_listing, listing),
            "  power/energy-pkg/                                  [Kernel PMU event, in Joules]\n\n"
            "  sched:sched_wakeup                                 [Tracepoint event]\n\n"
            "  power/event=0..0xff/                               [Event form]\n");
  EXPECT_EQ(printed(print_listing_json, listing),
            R"([{"name":"power/energy-pkg/","kind":"pmu","encoding":"event=0x02","unit":"Joules"},)"
            R"({"name":"sched:sched_wakeup","kind":"tracepoint"}])"
            "\n");
}

}  // namespace
}  // namespace prof
