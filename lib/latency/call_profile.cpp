#include "latency/call_profile.h"

#include "base/duration_text.h"
#include "base/units.h"
#include "perfdata/call_notes.h"
#include "records/timed_call.h"
#include "samples/sample_counter.h"
#include "wall/wall_profile.h"

namespace prof {
namespace {

// Counts the calls alone, as the Profile's last event.
class CallCounter : public SampleCounter {
 public:
  using SampleCounter::SampleCounter;

  void move_entries_to(std::span<Profile::Entry> entries) override {
    SampleCounter::move_entries_to(entries);
    for (Profile::Entry& entry : entries) entry.event = static_cast<u32>(pass_.tables.profile().events.size() - 1);
  }

 private:
  void weigh(Record record) override {
    if (is_bpf_output(reader_.attr())) SampleCounter::weigh(record);
  }
};

Status count_calls(Scan& scan) {
  const RecordedEvent& event = *std::ranges::find_if(scan.recording().events().all(), holds_timed_calls);
  scan.profile.events.push_back(
      {.name = event.name, .attr = attr_as_read(event.attr, scan.options()), .timed_calls = true});
  std::deque<CallCounter> counters;
  return scan.read(counters, Scan::kMostThreads);
}

// Readers that take one event take the first.
void put_calls_first(Profile& profile) {
  std::rotate(profile.events.begin(), profile.events.end() - 1, profile.events.end());
  for (Profile::Entry& entry : profile.entries)
    entry.event = (entry.event + 1) % static_cast<u32>(profile.events.size());
}

Result<Profile> load_with_wall_time(Scan& scan) {
  // A call that ends after the chosen times may have waited within them.
  ThreadIntervals inside;
  const std::vector<RecordedCall> calls = PROF_TRY(read_calls(scan.recording(), {}));
  for (const RecordedCall& call : calls) {
    if (!call.shared_thread) inside.add(call.tid, {call.start_ns, call.start_ns + call.duration_ns});
  }
  Profile profile = PROF_TRY(load_wall_profile(scan, nullptr, nullptr, {&inside, [&] { return count_calls(scan); }}));
  put_calls_first(profile);
  if (std::optional<Notice> notice = explain_shared_threads(calls)) profile.notices.push_back(std::move(*notice));
  return profile;
}

Result<Profile> load_calls_alone(Scan& scan) {
  PROF_TRY(scan.run([&] {
    scan.profile.events.clear();
    return count_calls(scan);
  }));
  return std::move(scan.profile);
}

std::optional<Notice> explain_nested_calls(std::span<const RecordedCall> calls) {
  u64 nested = 0;
  u64 outermost_ns = 0;
  const RecordedCall* outer = nullptr;
  for (const RecordedCall& call : calls) {
    const bool is_inside = outer != nullptr && outer->tid == call.tid && !call.shared_thread &&
                           call.start_ns + call.duration_ns <= outer->start_ns + outer->duration_ns;
    nested += is_inside;
    if (is_inside) continue;
    outermost_ns += call.duration_ns;
    if (!call.shared_thread) outer = &call;
  }
  if (nested == 0) return std::nullopt;
  return Notice{
      fmt::format("{} ran inside other timed calls, so that time counts more than once; the outermost calls "
                  "took {}",
                  count_of(nested, "call"), format_duration(outermost_ns))};
}

}  // namespace

bool records_timed_calls(const Recording& recording) {
  return std::ranges::any_of(recording.events().all(), holds_timed_calls);
}

Result<std::vector<RecordedCall>> read_calls(const Recording& recording, const LoadOptions& options) {
  const EventTable& events = recording.events();
  std::vector<RecordedCall> calls;
  Sample sample;
  PROF_TRY(recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      const std::optional<size_t> event = record.type() == PERF_RECORD_SAMPLE ? events.find(record) : std::nullopt;
      if (!event || !is_bpf_output(events[*event].attr) || !parse_sample(events[*event].attr, record, sample)) continue;
      const std::optional<TimedCall> call = timed_call_of(sample);
      if (!call || !is_within(options, sample)) continue;
      calls.push_back({call->start_ns, call->duration_ns, sample.pid, sample.tid, call->span, call->error,
                       (call->flags & TimedCall::kSharedThread) != 0});
    }
    return true;
  }));
  std::ranges::sort(calls, {}, [](const RecordedCall& call) { return std::tuple(call.tid, call.start_ns); });
  return calls;
}

std::optional<Notice> explain_shared_threads(std::span<const RecordedCall> calls) {
  const auto shared = static_cast<u64>(std::ranges::count(calls, true, &RecordedCall::shared_thread));
  if (shared == 0) return std::nullopt;
  return Notice{
      fmt::format("the wall time leaves out {}, as the thread of a goroutine or a fiber does other work while it waits",
                  count_of(shared, "call"))};
}

Result<Profile> load_call_profile(Scan& scan) {
  const Recording& recording = scan.recording();
  Profile profile = PROF_TRY(records_wall_time(recording) ? load_with_wall_time(scan) : load_calls_alone(scan));
  if (const u64 least_ns = decode_call_notes(recording.attachments()).least_ns)
    profile.notices.push_back(
        {fmt::format("only the calls that took {} or more were kept", format_duration(least_ns))});
  if (std::optional<Notice> notice = explain_nested_calls(PROF_TRY(read_calls(recording, scan.options()))))
    profile.notices.push_back(std::move(*notice));
  return profile;
}

}  // namespace prof
