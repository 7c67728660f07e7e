#include "events/aux_ring.h"

#include "unit/support/testing.h"

namespace prof {
namespace {

// The kernel's side, with a trace that never repeats and has no zeros.
struct AuxWriter {
  static constexpr size_t kSize = 64;

  void write(size_t count, bool overwrite) {
    for (; count > 0; --count) {
      const auto byte = static_cast<u8>(1 + random() % 255);
      area[trace.size() % kSize] = byte;
      trace.push_back(byte);
    }
    control.aux_head = overwrite ? trace.size() % kSize : trace.size();
  }
  Buffer last(size_t count) const { return {trace.end() - static_cast<long>(count), trace.end()}; }

  perf_event_mmap_page control{};
  Buffer area = Buffer(kSize);
  Buffer trace;
  std::minstd_rand random{1};
};

TEST(AuxStream, GivesEveryByteOnceFromEveryOffset) {
  for (size_t offset = 0; offset < AuxWriter::kSize; ++offset) {
    for (size_t size = 0; size <= AuxWriter::kSize; ++size) {
      AuxWriter kernel;
      AuxStream stream(kernel.control, kernel.area);
      Buffer read;
      for (const size_t count : {offset, size, size}) {
        kernel.write(count, false);
        stream.drain_to(stream.head() - count / 2, read);
        stream.drain_to(stream.head(), read);
        stream.drain_to(stream.head() - count, read);
        ASSERT_EQ(kernel.control.aux_tail, kernel.trace.size());
      }
      ASSERT_EQ(read, kernel.trace) << offset << " " << size;
    }
  }
}

TEST(AuxSnapshots, GiveWhatIsNewAndShowEachGap) {
  constexpr size_t kSize = AuxWriter::kSize;
  for (size_t first = 0; first <= 2 * kSize; ++first) {
    for (size_t second = 0; second <= 3 * kSize; ++second) {
      SCOPED_TRACE(fmt::format("{} then {}", first, second));
      AuxWriter kernel;
      AuxSnapshots snapshots(kernel.control, kernel.area);
      Buffer taken;
      kernel.write(first, true);
      const u64 start = snapshots.take(taken);
      ASSERT_EQ(taken, kernel.last(std::min(first, kSize)));
      ASSERT_EQ(start == 0, first < kSize);
      const u64 end = start + taken.size();

      kernel.write(second, true);
      const u64 next = snapshots.take(taken);
      if (next == end) {
        ASSERT_EQ(taken, kernel.last(second));
        continue;
      }
      // When almost nothing old is left, that cannot be told from a whole lap.
      ASSERT_GT(second, kSize - 16);
      ASSERT_GT(next, end);
      ASSERT_EQ(taken, kernel.last(kSize));
    }
  }
}

}  // namespace
}  // namespace prof
