#include "pipeline/pipeline.h"

#include <condition_variable>
#include <set>

#include "pipeline/copy_trimmer.h"
#include "records/sideband.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

// Has the kernel's side of a ring.
struct PlayedRing {
  explicit PlayedRing(size_t size) : data(size) {}

  void write(Bytes records) {
    for (const u8 byte : records) data[control.data_head++ % data.size()] = byte;
  }

  perf_event_mmap_page control{};
  Buffer data;
};

// What the sample lanes' consumers saw.
struct LaneMeeting {
  size_t expected = 0;
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::thread::id, std::vector<u32>> cpus_by_thread;
};

// Returns only once every lane is consuming, so lanes that take turns fail.
class MeetingConsumer : public RecordConsumer {
 public:
  MeetingConsumer(LaneMeeting& meeting, const Attr& attr) : meeting_(meeting), attr_(attr) {}

  Status consume(Bytes records) override {
    std::unique_lock lock(meeting_.mutex);
    for (const Record record : Records(records))
      meeting_.cpus_by_thread[std::this_thread::get_id()].push_back(parse_sample_id(attr_, record).cpu);
    meeting_.changed.notify_all();
    const auto all_came = [&] { return meeting_.cpus_by_thread.size() >= meeting_.expected; };
    return meeting_.changed.wait_for(lock, std::chrono::seconds(30), all_came) ? Status() : fail("a lane never ran");
  }
  Status flush() override { return {}; }

 private:
  LaneMeeting& meeting_;
  Attr attr_;
};

struct MeetingStages : Pipeline::Stages {
  MeetingStages(LaneMeeting& meeting, const Attr& attr) : meeting(meeting), attr(attr) {}
  std::unique_ptr<RecordConsumer> make_stages(RingFamily /*family*/) override {
    return std::make_unique<MeetingConsumer>(meeting, attr);
  }

  LaneMeeting& meeting;
  Attr attr;
};

const Attr kTimedSideBand{.sample_type = PERF_SAMPLE_TIME, .sample_id_all = 1};

Buffer records_at(std::initializer_list<u64> times_ns) {
  Buffer records;
  for (const u64 time_ns : times_ns)
    encode_sideband(kTimedSideBand, CommRecord{1, 1, "a"}, {.time_ns = time_ns}, records);
  return records;
}

TEST(Settler, GivesARecordOnlyOnceNoEarlierOneCanCome) {
  Settler settler(kTimedSideBand);
  settler.add(records_at({30, 10}));
  settler.finish_pass();
  EXPECT_EQ(settler.take_settled(), Buffer());
  settler.add(records_at({40, 20}));
  settler.finish_pass();
  EXPECT_EQ(settler.take_settled(), records_at({10, 20, 30}));
  settler.finish_pass();
  EXPECT_EQ(settler.take_settled(), records_at({40}));
}

class KeepingStages : public Pipeline::Stages {
 public:
  std::unique_ptr<RecordConsumer> make_stages(RingFamily /*family*/) override { return std::make_unique<Keeper>(kept); }
  Buffer kept;

 private:
  struct Keeper : RecordConsumer {
    explicit Keeper(Buffer& out) : out(out) {}
    Status consume(Bytes records) override {
      Encoder(out).bytes(records);
      return {};
    }
    Status flush() override { return {}; }
    Buffer& out;
  };
};

TEST(Pipeline, HoldsTheSideBandUntilItBeginsAndThenGivesItInOrder) {
  const EventTable events({RecordedEvent{.attr = kTimedSideBand}});
  for (const bool begins : {false, true}) {
    std::deque<PlayedRing> played;
    std::vector<OpenRing> rings;
    for (const Buffer& records : {records_at({20, 40}), records_at({10, 30})}) {
      PlayedRing& ring = played.emplace_back(256);
      ring.write(records);
      rings.push_back({.family = kSideBandRings, .ring = Ring(ring.control, ring.data), .descriptors = {-1}});
    }
    KeepingStages stages;
    const std::unique_ptr<Pipeline> pipeline = must(Pipeline::start(rings, events, stages, {}));
    begins ? pipeline->begin() : must(pipeline->finish());
    EXPECT_EQ(stages.kept, begins ? records_at({10, 20, 30, 40}) : Buffer());
  }
}

TEST(Pipeline, SharesRingsEvenlyAmongLanesThatRunAtOnce) {
  struct Machine {
    u32 cpus;
    size_t usable;
    size_t lanes;
  };
  for (const Machine machine : {Machine{128, 128, 32}, Machine{128, 8, 8}, Machine{6, 6, 2}, Machine{2, 2, 1}}) {
    const Attr attr{.sample_type = PERF_SAMPLE_CPU};
    std::deque<PlayedRing> played;
    std::vector<OpenRing> rings;
    for (u32 cpu = 0; cpu < machine.cpus; ++cpu) {
      PlayedRing& ring = played.emplace_back(64);
      Sample sample;
      sample.cpu = cpu;
      Buffer record;
      encode_sample(attr, sample, record);
      ring.write(record);
      rings.push_back({.family = kSampleRings, .ring = Ring(ring.control, ring.data), .descriptors = {-1}});
    }
    LaneMeeting meeting{machine.lanes};
    MeetingStages stages(meeting, attr);
    const EventTable events({RecordedEvent{.attr = attr}});
    must(must(Pipeline::start(rings, events, stages, {.cpus = machine.usable}))->finish());

    EXPECT_EQ(meeting.cpus_by_thread.size(), machine.lanes);
    std::set<u32> seen;
    for (const auto& [thread, cpus] : meeting.cpus_by_thread) {
      EXPECT_EQ(cpus.size(), machine.cpus / machine.lanes);
      seen.insert(cpus.begin(), cpus.end());
    }
    EXPECT_EQ(seen.size(), machine.cpus);
  }
}

TEST(CopyTrimmer, LosesNothingButUnfilledRoomWhereverTheRingWraps) {
  const Attr attr{.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP};
  const EventTable events({RecordedEvent{.attr = attr}});
  std::mt19937 random(1);
  PlayedRing played(8192);
  Ring ring(played.control, played.data);
  size_t bytes_written = 0;
  size_t bytes_drained = 0;
  for (int round = 0; round < 500; ++round) {
    Buffer written;
    for (int count = 0; count < 3; ++count) {
      Sample sample;
      sample.misc = PERF_RECORD_MISC_USER;
      sample.time_ns = random();
      sample.cgroup = random();
      sample.user_stack_room = random() % 8 == 0 ? 0 : 8 * (random() % 256);
      Buffer stack(random() % 8 == 0 ? 0 : random() % (sample.user_stack_room + 1));
      for (u8& byte : stack) byte = static_cast<u8>(random());
      sample.user_stack = stack;
      encode_sample(attr, sample, written);
    }
    played.write(written);

    Buffer restored;
    for (bool emptied = false; !emptied;) {
      Buffer out;
      out.reserve(2500);
      emptied = drain_trimmed(ring, events, out);
      ASSERT_EQ(out.capacity(), 2500U);
      ASSERT_FALSE(out.empty());
      bytes_drained += out.size();
      for (const Record record : Records(out)) {
        Sample sample;
        ASSERT_TRUE(parse_sample(attr, record, sample));
        restore_trimmed(record, sample);
        encode_sample(attr, sample, restored);
      }
    }
    ASSERT_EQ(restored, written);
    bytes_written += written.size();
  }
  EXPECT_EQ(played.control.data_tail, bytes_written);
  EXPECT_LT(bytes_drained, bytes_written * 3 / 4);
}

}  // namespace
}  // namespace prof
