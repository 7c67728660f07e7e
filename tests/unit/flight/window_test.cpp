#include "flight/window.h"

#include "flight/history.h"
#include "process/chain.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

EventTable timed_events() {
  Attr attr{.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME};
  attr.sample_id_all = 1;
  return EventTable({{attr, {1}}, {attr, {2}}});
}

void add_sample(const EventTable& events, u32 pid, u64 time_ns, u64 ip, Buffer& out) {
  Sample sample;
  static_cast<SampleId&>(sample) = {pid, pid, time_ns, 1};
  sample.misc = PERF_RECORD_MISC_USER;
  sample.ip = ip;
  encode_sample(events[0].attr, sample, out);
}

TEST(History, KeepsAnUnbrokenRunOfTheLatestAndSaysWhereItStarts) {
  const EventTable events = timed_events();
  History history(events, 3 * History::kChunkSize);
  Buffer held;
  for (u64 time_ns = 1; time_ns <= 20000; ++time_ns) {
    Buffer record;
    add_sample(events, 1, time_ns, 0, record);
    history.add(record);
    if (time_ns % 997 != 0) continue;
    u64 previous_ns = history.copy({}, held);
    EXPECT_EQ(previous_ns == 0, time_ns * record.size() <= history.size());
    EXPECT_GE(held.size() + 2 * record.size(), std::min<u64>(time_ns * record.size(), 2 * History::kChunkSize));
    for (const Record kept : Records(held)) ASSERT_EQ(events.sample_id(kept).time_ns, ++previous_ns);
    EXPECT_EQ(previous_ns, time_ns);
  }
  history.copy({19001, 19010}, held);
  EXPECT_EQ(held.size(), 10 * Record::first_of(held)->size());
}

// Processes fork, exec and map at random over a few pids and pages, so that ids and addresses are used again often.
TEST(Window, AReaderOfItSeesWhatTheRecorderSaw) {
  const EventTable events = timed_events();
  std::mt19937_64 random(1);
  ProcessModel live;
  Buffer samples;
  for (u64 time_ns = 10; time_ns < 30000; time_ns += 10) {
    const auto pid = static_cast<u32>(1 + random() % 5);
    const auto other = static_cast<u32>(1 + random() % 5);
    const std::string name = fmt::format("/bin/{}", random() % 7);
    const u64 address = 4096 * (1 + random() % 6);
    const u64 choice = random() % 10;
    if (choice == 0) live.apply(TaskRecord{false, pid, other, pid, other}, time_ns);
    if (choice == 1) live.apply(CommRecord{pid, pid, name, true}, time_ns);
    if (choice == 2 || choice == 3)
      live.apply(MapRecord{pid, pid, address, 8192, 4096 * (random() % 3), {}, 0, 0, 0, 0, 0, 0, name}, time_ns);
    if (choice > 3 && time_ns > 10000) add_sample(events, pid, time_ns, address + 8, samples);
  }

  const WindowContext window = describe_window(samples, events, live);
  ProcessModel read;
  for (const Record record : Records(window.side_band))
    read.apply(*parse_sideband(record), events.sample_id(record).time_ns);

  const auto seen_in = [](const ProcessModel& model, const Sample& sample) {
    const TaskState task = model.at(sample.pid, sample.tid, sample.time_ns);
    const Place place = task.user_place(sample.ip);
    const Image& image = model.images()[place.image];
    return std::tuple(comm_of(task, sample.tid), image.kind == Image::Kind::File ? image.path : "", place.offset);
  };
  u64 checked = 0;
  for (const Record record : Records(samples)) {
    Sample sample;
    ASSERT_TRUE(parse_sample(events[0].attr, record, sample));
    ASSERT_EQ(seen_in(read, sample), seen_in(live, sample)) << "at " << sample.time_ns;
    ++checked;
  }
  EXPECT_EQ(window.samples, checked);
  EXPECT_GT(checked, 1000);
}

}  // namespace
}  // namespace prof
