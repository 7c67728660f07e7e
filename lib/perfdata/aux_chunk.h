// An AUXTRACE record: one stretch of a hardware trace, whose bytes follow the record in the file.
#pragma once

#include "base/types.h"

namespace prof {

struct AuxChunk {
  u64 size = 0;
  u64 offset = 0;     // in the trace of its ring
  u64 reference = 0;  // the recorder's clock when it was copied out, such as the TSC
  u32 ring = 0;
  u32 tid = 0;          // ~0 in a per-CPU trace
  u32 cpu = 0;          // ~0 in a per-thread trace
  u64 position = 0;     // of the record, as in a Batch
  u64 file_offset = 0;  // of its bytes, for Recording::read_aux
};

}  // namespace prof
