#include "pt/packet_counter.h"

#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(PacketCounter, CountsTheSameWhereverATraceIsSplit) {
#ifndef PROF_LIBIPT
  GTEST_SKIP() << "built without libipt";
#endif
  Buffer trace;
  const auto add = [&](std::initializer_list<u8> bytes, int times = 1) {
    while (times-- > 0) trace.insert(trace.end(), bytes);
  };
  add({0x06, 0x02});  // before the first PSB
  add({0x02, 0x82}, 8);
  add({0x19, 1, 2, 3, 4, 5, 6, 7, 0x99, 0x01, 0x02, 0x23, 0x00, 0x2d, 0x34, 0x12, 0x06, 0x07, 0x02});
  add({0x02, 0xff, 0x06});  // no packet, and one that it hides
  add({0x02, 0x82}, 8);
  add({0x02, 0xf3});
  const std::map<std::string_view, u64> expected = {{"PSB", 2}, {"TSC", 1}, {"MODE.Exec", 1}, {"PSBEND", 1},
                                                    {"TIP", 1}, {"TNT", 1}, {"CYC", 1},       {"OVF", 1}};
  for (size_t split = 0; split <= trace.size(); ++split) {
    Result<PacketCounter> counter = PacketCounter::create();
    ASSERT_TRUE(counter);
    counter->add(Bytes(trace).first(split));
    counter->add(Bytes(trace).subspan(split));
    EXPECT_EQ(counter->counts().by_kind, expected) << split;
    EXPECT_EQ(counter->counts().errors, 1U) << split;
  }
}

}  // namespace
}  // namespace prof
