#include "probes/reader_turns.h"

#include "unit/support/testing.h"

namespace prof {
namespace {

TEST(ReaderTurns, OnlyTheReadersOwnPreemptionsAreLeftOut) {
  Attr clock{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  clock.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
  clock.sample_id_all = 1;
  Attr switches = clock;
  switches.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
  const EventTable events({{clock, {1}}, {switches, {2}}});

  Buffer records;
  const auto sample = [&](u64 id, u64 time_us) {
    encode_sample(clock, {{.pid = 7, .tid = 7, .time_ns = time_us * 1000, .id = id, .cpu = 0}}, records);
  };
  const auto change = [&](u16 misc, u64 time_us) {
    RecordEncoder record(records, PERF_RECORD_SWITCH, misc);
    encode_sample_id(clock, {.pid = 7, .tid = 7, .time_ns = time_us * 1000, .id = 1, .cpu = 0}, record);
  };
  ReaderTurns turns;
  const auto wait = [&](u64 from_us, u64 until_us, bool is_preempted, bool with_turn) {
    sample(1, from_us - 2);
    sample(2, from_us - 1);
    change(PERF_RECORD_MISC_SWITCH_OUT | (is_preempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0), from_us);
    change(0, until_us);
    if (with_turn) turns.add((from_us + 5) * 1000, (from_us + 25) * 1000);
  };
  wait(1000, 1030, true, true);
  wait(2000, 2030, true, false);
  wait(3000, 3030, false, true);
  wait(4000, 4900, true, true);

  Buffer spare;
  const auto was_readers = [&](u32 /*cpu*/, u64 from_ns, u64 until_ns) { return turns.fill(from_ns, until_ns); };
  std::vector<u64> times_us;
  for (const Record record : Records(without_readers_switches(records, events, was_readers, spare)))
    times_us.push_back(events.sample_id(record).time_ns / 1000);
  EXPECT_EQ(times_us, (std::vector<u64>{998, 1998, 1999, 2000, 2030, 2998, 2999, 3000, 3030, 3998, 3999, 4000, 4900}));
}

}  // namespace
}  // namespace prof
