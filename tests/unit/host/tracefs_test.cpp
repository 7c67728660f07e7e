#include "host/tracefs.h"

#include "base/cursor.h"
#include "base/file.h"
#include "unit/support/sysfs_fixture.h"
#include "unit/support/testing.h"
#include "unit/symbols/naming.h"

namespace prof {
namespace {

TEST(Tracefs, TracingDataHoldsEachWantedFormatOnce) {
  const SysfsFixture machine;
  machine.add_tracepoint("ftrace", "print", 5);
  const Tracefs tracefs = must(Tracefs::open(machine.roots()));
  const Buffer data = must(tracefs.tracing_data(std::vector<u64>{301, 5, 301}));

  Cursor in(data);
  const auto sized = [&] { return as_text(in.bytes(in.u64())); };
  EXPECT_EQ(in.c_string(), "\x17\x08\x44tracing0.6");
  in.skip(1);
  EXPECT_EQ(in.u8(), sizeof(long));
  EXPECT_EQ(in.u32(), page_size());
  EXPECT_EQ(in.c_string(), "header_page");
  EXPECT_EQ(sized(), "page");
  EXPECT_EQ(in.c_string(), "header_event");
  EXPECT_EQ(sized(), "event");
  EXPECT_EQ(in.u32(), 1U);
  EXPECT_EQ(sized(), "name: print");
  EXPECT_EQ(in.u32(), 1U);
  EXPECT_EQ(in.c_string(), "sched");
  EXPECT_EQ(in.u32(), 1U);
  EXPECT_EQ(sized(), "name: sched_wakeup");
  EXPECT_EQ(in.u32(), 0U);
  EXPECT_EQ(as_text(in.bytes(in.u32())), "strings");
  EXPECT_EQ(sized(), "");
  EXPECT_FALSE(in.overran());
  EXPECT_EQ(in.remaining(), 0U);

  EXPECT_TRUE(contains(error_text(tracefs.tracing_data(std::vector<u64>{7})), "no tracepoint has the id 7"));
}

TEST(Tracefs, AMountInItsOwnNamespaceOutlivesItAndIsNotSeen) {
  const TempDir directory;
  if (output_of("unshare -m mount -t tracefs none \"$PWD\" 2>/dev/null && echo yes || true", directory).empty()) {
    GTEST_SKIP() << "needs to mount tracefs";
  }
  const auto tracefs_mounts = [] {
    const std::string mounts = must(read_file("/proc/thread-self/mounts"));
    size_t count = 0;
    for (size_t at = 0; (at = mounts.find(" tracefs ", at)) != std::string::npos; ++at) ++count;
    return count;
  };
  const size_t before = tracefs_mounts();
  const Tracefs tracefs = must(Tracefs::mount_in_own_namespace(Roots()));
  EXPECT_EQ(must(tracefs.id("sched:sched_switch")), must(must(Tracefs::open(Roots())).id("sched:sched_switch")));
  EXPECT_EQ(tracefs_mounts(), before);
}

}  // namespace
}  // namespace prof
