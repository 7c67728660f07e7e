#include "target/wake_up_sieve.h"

#include "perfdata/tracing_data.h"
#include "perfdata/wait_records.h"

namespace prof {

// sched_wakeup and sched_waking have one layout.
WakeUpSieve::WakeUpSieve(const Session& session) : events_(session.opened), first_event_(session.wake_ups) {
  if (!first_event_) return;
  const Result<TracingData> data = parse_tracing_data(session.metadata.tracing_data);
  if (data && !data->formats.empty()) woken_field_ = payload_offset(data->formats.front().text, "pid_t pid");
}

bool WakeUpSieve::covers(size_t event) const {
  return first_event_ && event >= *first_event_ && events_[event].attr.type == PERF_TYPE_TRACEPOINT;
}

// The kernel gives a wake-up to the woken thread's event too (perf_tp_event), with the waker's registers and stack, but
// does not walk the user frames for it. That copy is of use only if the waker is exiting and has lost its own events.
bool WakeUpSieve::is_second_copy(u32 woken) {
  bool is_walked = false;
  for (size_t index = 0; index < sample_.chain.size(); ++index) is_walked |= sample_.chain[index] == PERF_CONTEXT_USER;
  const std::pair hit(sample_.tid, woken);
  return std::exchange(last_whole_, is_walked ? std::optional(hit) : std::nullopt) == hit && !is_walked;
}

void WakeUpSieve::append_if_kept(Record record, size_t event, const Members& members, Buffer& out) {
  const Attr& attr = events_[event].attr;
  if (!parse_sample(attr, record, sample_)) return;
  const u32 woken = payload_word(sample_.raw, woken_field_).value_or(0);
  if (!members.has_thread(woken, sample_.time_ns)) return;
  if (event == first_event_) return Encoder(out).bytes(record.bytes());

  const bool by_member = !hit_in_interrupt(sample_.raw) && members.has(sample_.pid, sample_.tid, sample_.time_ns);
  if (takes_user_frames(attr)) {
    if (by_member && !is_second_copy(woken)) Encoder(out).bytes(record.bytes());
    return;
  }
  if (!by_member) sample_.pid = sample_.tid = kNoTask;
  encode_sample(attr, sample_, out);
}

}  // namespace prof
