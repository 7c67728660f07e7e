#include "probes/reader_turns.h"

#include <algorithm>

namespace prof {
namespace {

// Enough for the time that records take to reach a lane's worker.
constexpr size_t kTurnsKept = 4096;
// Two switches and the delivery of a signal, in a virtual machine.
constexpr u64 kAroundTurnNs = 100'000;

}  // namespace

void ReaderTurns::add(u64 from_ns, u64 until_ns) {
  const std::lock_guard lock(mutex_);
  if (turns_.size() == kTurnsKept) turns_.pop_front();
  turns_.emplace_back(from_ns, until_ns);
}

bool ReaderTurns::fill(u64 from_ns, u64 until_ns) const {
  const std::lock_guard lock(mutex_);
  u64 held_ns = 0;
  auto turn = std::lower_bound(turns_.begin(), turns_.end(), std::pair(from_ns, u64{0}));
  for (; turn != turns_.end() && turn->second <= until_ns; ++turn) held_ns += turn->second - turn->first;
  return held_ns != 0 && until_ns - from_ns <= held_ns + kAroundTurnNs;
}

Bytes without_readers_switches(Bytes records, const EventTable& events, const WasReadersTime& was_readers,
                               Buffer& spare) {
  spare.clear();
  const u8* kept_from = records.data();
  Record before_last;
  Record last;
  const auto is_switch = [](Record record) { return record.size() != 0 && record.type() == PERF_RECORD_SWITCH; };
  for (const Record record : Records(records)) {
    const Record sample = std::exchange(before_last, last);
    const Record out = std::exchange(last, record);
    if (!is_switch(record) || (record.misc() & PERF_RECORD_MISC_SWITCH_OUT) || !is_switch(out) ||
        !(out.misc() & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT))
      continue;
    const SampleId left = events.sample_id(out);
    const SampleId back = events.sample_id(record);
    if (left.tid != back.tid || left.cpu != back.cpu || !was_readers(left.cpu, left.time_ns, back.time_ns)) continue;

    const bool is_sample = sample.size() != 0 && sample.type() == PERF_RECORD_SAMPLE;
    const std::optional<size_t> event = is_sample ? events.find(sample) : std::nullopt;
    const bool is_its_sample =
        event && samples_switches(events[*event].attr) && events.sample_id(sample).tid == left.tid;
    spare.insert(spare.end(), kept_from, (is_its_sample ? sample : out).bytes().data());
    kept_from = record.bytes().data() + record.size();
  }
  if (kept_from == records.data()) return records;
  spare.insert(spare.end(), kept_from, records.data() + records.size());
  return spare;
}

}  // namespace prof
