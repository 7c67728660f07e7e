// Cuts a recording's traces at PSB packets into pieces that can be decoded apart from each other.
#pragma once

#include "pt/trace_item.h"
#include "pt/trace_setting.h"

namespace prof {

// The offset of the first PSB from `from` on, or the size of `trace`.
size_t find_psb(Bytes trace, size_t from = 0);

// What the packets between a PSB and its PSBEND say.
struct PsbHeader {
  std::optional<u64> tsc;
  std::optional<u64> address;  // none while tracing is off
};
PsbHeader read_psb_header(Bytes trace);

// A TSC packet has 56 bits. The rest are those of `reference`, which was read a little later.
u64 trace_time_ns(const TscConversion& clock, u64 tsc, u64 reference);

struct TracePiece {
  struct Part {
    const AuxChunk* chunk = nullptr;
    u64 start = 0;
    u64 size = 0;
  };
  std::vector<Part> parts;  // they start with a PSB; none in a piece that only stands for what was lost
  TraceSetting::Owner owner;
  u64 reference = 0;
  u64 start_ns = 0;
  u64 end_ns = ~u64{0};             // when the next piece of its trace starts
  std::optional<u64> end_address;   // where that one starts, if it goes on from this one
  std::optional<TraceError> error;  // why it does not
};

// In time order, and in each trace's own. What two snapshots have in common is there once.
Result<std::vector<TracePiece>> cut_into_pieces(const Recording& recording, const TraceSetting& setting);

Status read_parts(const Recording& recording, std::span<const TracePiece::Part> parts, Buffer& bytes);

}  // namespace prof
