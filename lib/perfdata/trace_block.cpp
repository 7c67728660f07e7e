#include "perfdata/trace_block.h"

#include "base/hash.h"

namespace prof {
namespace {

constexpr std::string_view kTraceMagic = "PROFAUXT";
constexpr size_t kTraceNoteSize = 32;
// Each piece's checksum is the seed of the next, so that a reader need not hold a whole trace.
constexpr u64 kTracePieceSize = u64{1} << 20;

}  // namespace

Buffer encode_trace_block(const AuxChunk& chunk, Bytes trace) {
  u64 checksum = 0;
  for (u64 start = 0; start < trace.size(); start += kTracePieceSize)
    checksum = hash64(trace.subspan(start, std::min(kTracePieceSize, trace.size() - start)), checksum);
  Buffer records;
  {
    RecordEncoder note(records, kRecordEventType);
    note.bytes(as_bytes(kTraceMagic));
    note.u64(trace.size());
    note.u64(checksum);
  }
  {
    RecordEncoder record(records, kRecordAuxtrace);
    for (const u64 word : {round_up(trace.size(), 8), chunk.offset, chunk.reference}) record.u64(word);
    for (const u32 word : {chunk.ring, chunk.tid, chunk.cpu}) record.u32(word);
  }
  Buffer block;
  BlockEncoder(0).encode(records, block);
  return block;
}

std::optional<TraceHead> parse_trace_block(const Block& block) {
  if (block.seal.flags != 0 || block.payload.size() != kTraceNoteSize + kAuxtraceRecordSize) return std::nullopt;
  const Record note(block.payload.first(kTraceNoteSize));
  Cursor in(note.body());
  if (note.type() != kRecordEventType || as_text(in.bytes(kTraceMagic.size())) != kTraceMagic) return std::nullopt;
  const TraceHead head{Record(block.payload.last(kAuxtraceRecordSize)), in.u64(), in.u64()};
  const bool agrees = head.record.type() == kRecordAuxtrace && head.stored_size() >= head.trace_size &&
                      Cursor(head.record.body()).u64() == head.stored_size();
  return agrees ? std::optional(head) : std::nullopt;
}

Result<bool> trace_is_sound(const TraceHead& head, const Input& input, u64 offset) {
  if (head.stored_size() > input.size() - offset) return false;
  Buffer buffer;
  u64 checksum = 0;
  for (u64 start = 0; start < head.trace_size; start += kTracePieceSize) {
    const u64 size = std::min(kTracePieceSize, head.trace_size - start);
    checksum = hash64(PROF_TRY(input.read(offset + start, size, buffer)), checksum);
  }
  const Bytes padding = PROF_TRY(input.read(offset + head.trace_size, head.stored_size() - head.trace_size, buffer));
  return checksum == head.checksum && std::ranges::all_of(padding, [](u8 byte) { return byte == 0; });
}

}  // namespace prof
