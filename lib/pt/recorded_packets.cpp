#include "pt/recorded_packets.h"

namespace prof {
namespace {

constexpr u32 kAuxtraceIntelPt = 1;
constexpr u64 kTraceReadSize = u64{1} << 20;

}  // namespace

bool has_intel_pt(const Recording& recording) {
  return std::ranges::any_of(recording.side_band(), [](const KeptRecord& kept) {
    return kept.record.type() == kRecordAuxtraceInfo && Cursor(kept.record.body()).u32() == kAuxtraceIntelPt;
  });
}

Result<PacketCounts> count_recorded_packets(const Recording& recording, PacketCounter counter) {
  std::vector<AuxChunk> chunks = recording.aux_chunks();
  std::ranges::stable_sort(chunks, {}, &AuxChunk::ring);
  Buffer buffer;
  for (size_t index = 0; index < chunks.size(); ++index) {
    const AuxChunk& chunk = chunks[index];
    // A chunk's size includes its padding to 8 bytes, which may be in mid-packet. Only the next offset shows how much.
    const bool ring_goes_on = index + 1 < chunks.size() && chunks[index + 1].ring == chunk.ring;
    const u64 distance = ring_goes_on ? chunks[index + 1].offset - chunk.offset : 0;
    const bool continued = distance != 0 && distance <= chunk.size && chunk.size - distance < 8;
    const u64 size = continued ? distance : chunk.size;
    for (u64 start = 0; start < size; start += kTraceReadSize) {
      const Bytes bytes = PROF_TRY(recording.read_aux(chunk, buffer, start, std::min(kTraceReadSize, size - start)));
      if (bytes.empty()) break;
      counter.add(bytes);
    }
    if (!continued) counter.restart();
  }
  return counter.counts();
}

}  // namespace prof
