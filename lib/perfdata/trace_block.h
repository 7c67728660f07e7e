// How prof stores a stretch of a hardware trace. perf wants the bytes right after their AUXTRACE record and outside
// any frame, so that record ends a plain block, which also holds the checksum of the bytes that follow it.
#pragma once

#include "perfdata/aux_chunk.h"
#include "perfdata/block.h"
#include "perfdata/input.h"

namespace prof {

inline constexpr size_t kAuxtraceRecordSize = 48;

// The block, still to be sealed, that goes before `trace` and the zeros that pad it to 8 bytes.
Buffer encode_trace_block(const AuxChunk& chunk, Bytes trace);

struct TraceHead {
  Record record;  // the AUXTRACE one
  u64 trace_size = 0;
  u64 checksum = 0;  // of the trace, without its padding

  u64 stored_size() const { return round_up(trace_size, 8); }
};

// None for any other block.
std::optional<TraceHead> parse_trace_block(const Block& block);
// Whether the trace at `offset` is whole, and is what was written.
Result<bool> trace_is_sound(const TraceHead& head, const Input& input, u64 offset);

}  // namespace prof
