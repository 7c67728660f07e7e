#include "recorder/trace_ring.h"

namespace prof {
namespace {

// An AUX record without a sample id, and the LOST record that may have to go before it.
constexpr size_t kRoomForAuxRecord = 32 + 24;

u64 read_tsc() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

perf_event_mmap_page& control_page(OpenRing& ring) {
  return *reinterpret_cast<perf_event_mmap_page*>(ring.mapping.bytes().data());
}

}  // namespace

TraceRing::TraceRing(TraceOutput& output, OpenRing& ring, u32 index, u64 id)
    : output_(output),
      ring_(ring),
      index_(index),
      id_(id),
      stream_(control_page(ring), ring.aux.bytes()),
      snapshots_(control_page(ring), ring.aux.bytes()) {
  records_.reserve(ring.ring.size());
}

Status TraceRing::drain() {
  // The head first: a truncation's record is written before the head moves there, so none is passed unseen.
  const u64 head = stream_.head();
  const u64 held = head - std::min(head, stream_.tail());
  records_.clear();
  ring_.ring.drain_into(records_);
  for (const Record record : Records(records_)) PROF_TRY(take_record(record));

  // The kernel stops without a record when it finds no room at all to start in (perf_aux_output_begin), and the
  // record is dropped when the data page is full.
  const bool may_have_dropped = records_.size() + kRoomForAuxRecord >= ring_.ring.size();
  const bool stopped_unsaid = held + 1 >= stream_.size() || (may_have_dropped && held > stream_.size() / 2);
  if (stopped_unsaid && !halted_) PROF_TRY(end_at_gap(stream_.head(), PERF_AUX_FLAG_TRUNCATED));
  stream_.drain_to(head, pending_);
  if (std::exchange(halted_, false) || may_have_dropped) output_.events.resume(ring_);
  return write_pending();
}

Status TraceRing::name_first_thread(TargetThread thread) {
  if (std::exchange(started_, true)) return {};
  return write_record(PERF_RECORD_ITRACE_START, bytes_of(std::array{thread.pid, thread.tid}), 0, thread);
}

Status TraceRing::take_record(Record record) {
  Cursor in(record.body());
  if (record.type() == PERF_RECORD_ITRACE_START) return name_first_thread({in.i32(), in.i32()});
  if (record.type() != PERF_RECORD_AUX) return {};
  const u64 start = in.u64();
  const u64 size = in.u64();
  const u64 flags = in.u64();
  return flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL) ? end_at_gap(start + size, flags) : Status();
}

// A chunk ends at each gap, and an AUX record says where that is.
Status TraceRing::end_at_gap(u64 end, u64 flags) {
  halted_ = true;
  if (end == last_gap_ && end != 0) return {};
  const std::array<u64, 3> body{last_gap_, end - last_gap_, flags | PERF_AUX_FLAG_TRUNCATED};
  last_gap_ = end;
  ++output_.gaps;
  stream_.drain_to(end, pending_);
  PROF_TRY(write_pending());
  const u64 now_ns = output_.clock.valid ? output_.clock.to_ns(read_tsc()) : 0;
  return write_record(PERF_RECORD_AUX, bytes_of(body), now_ns, std::nullopt);
}

Status TraceRing::write_snapshot(u64 most) {
  const size_t dropped = pending_.size() - std::min<u64>(pending_.size(), most);
  pending_.erase(pending_.begin(), pending_.begin() + static_cast<long>(dropped));
  position_ += dropped;
  if (pending_.empty()) return {};
  // perf joins two snapshots only if the second repeats the first from its last PSB.
  if (position_ == snapshot_end_) {
    pending_.insert(pending_.begin(), since_psb_.begin(), since_psb_.end());
    position_ -= since_psb_.size();
  }
  snapshot_end_ = position_ + pending_.size();
  const size_t psb = std::min(as_text(pending_).rfind(kPsbBytes), pending_.size());
  since_psb_.assign(pending_.begin() + static_cast<long>(psb), pending_.end());
  Status written = write_pending();
  pending_ = Buffer();
  return written;
}

// A chunk must end where the kernel's head was, which is between packets: perf cannot decode one that is split.
Status TraceRing::write_pending() {
  if (pending_.empty()) return {};
  const std::optional<int> cpu = cpu_of(ring_.scope);
  const AuxChunk chunk{.offset = position_,
                       .reference = read_tsc(),
                       .ring = index_,
                       .tid = cpu ? kNoTask : static_cast<u32>(thread_of(ring_.scope)->tid),
                       .cpu = static_cast<u32>(cpu.value_or(-1))};
  PROF_TRY(output_.writer.write_trace(chunk, pending_));
  position_ += pending_.size();
  output_.bytes += pending_.size();
  pending_.clear();
  return {};
}

Status TraceRing::write_record(u32 type, Bytes body, u64 time_ns, std::optional<TargetThread> thread) {
  const std::optional<int> cpu = cpu_of(ring_.scope);
  if (!cpu) thread = thread_of(ring_.scope);
  const TargetThread task = thread.value_or(TargetThread{-1, -1});
  Buffer bytes;
  {
    RecordEncoder record(bytes, type);
    record.bytes(body);
    encode_sample_id(output_.stored,
                     {.pid = static_cast<u32>(task.pid),
                      .tid = static_cast<u32>(task.tid),
                      .time_ns = time_ns,
                      .id = id_,
                      .cpu = static_cast<u32>(cpu.value_or(-1))},
                     record);
  }
  return output_.writer.write_records(bytes);
}

}  // namespace prof
