#include "events/ring.h"

#include "records/record.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

constexpr size_t kRingSize = 256;

struct RingTest : testing::Test {
  perf_event_mmap_page control{};
  Buffer data = Buffer(kRingSize);
  Ring ring{control, data};

  // Writes records of these sizes as the kernel would, and gives their bytes.
  Buffer produce(u64 position, std::initializer_list<size_t> sizes) {
    Buffer records;
    for (const size_t size : sizes) {
      RecordEncoder record(records, PERF_RECORD_SAMPLE);
      for (size_t at = kRecordHeaderSize; at < size; at += 8) record.u64(position * 1000 + records.size());
    }
    control.data_head = control.data_tail = position;
    for (const u8 byte : records) data[control.data_head++ % kRingSize] = byte;
    return records;
  }
};

TEST_F(RingTest, DrainsWholeRecordsAtEveryOffsetAndCapacity) {
  // The second lap is where the positions themselves overflow.
  for (const u64 lap : {u64{0}, -u64{kRingSize}}) {
    for (u64 offset = 0; offset < kRingSize; offset += 8) {
      for (size_t capacity = 0; capacity <= kRingSize; capacity += 4) {
        const Buffer records = produce(lap + offset, {24, 8, 160, 64});
        const size_t fits = capacity < 24 ? 0 : capacity < 32 ? 24 : capacity < 192 ? 32 : capacity < 256 ? 192 : 256;
        Buffer out;
        out.reserve(capacity);
        ASSERT_EQ(ring.drain_into(out), fits == records.size());
        ASSERT_EQ(out.size(), fits);
        ASSERT_EQ(out.capacity(), capacity);
        ASSERT_EQ(control.data_tail, lap + offset + fits);
        out.reserve(kRingSize);
        ASSERT_TRUE(ring.drain_into(out));
        ASSERT_EQ(out, records);
      }
    }
  }
}

TEST_F(RingTest, PeeksWithoutConsuming) {
  produce(kRingSize - 16, {40});
  EXPECT_EQ(ring.peek()[0].size(), 16U);
  EXPECT_EQ(ring.peek()[1].size(), 24U);
  ring.consume(40);
  EXPECT_TRUE(ring.peek()[0].empty());
}

TEST_F(RingTest, WithoutDataPagesIsAlwaysEmpty) {
  Buffer out;
  EXPECT_TRUE(Ring(control, {}).drain_into(out));
}

}  // namespace
}  // namespace prof
