// Follows one piece of a trace through the code, with libipt's query decoder, and lists the blocks that ran.
#pragma once

#include "pt/code_blocks.h"
#include "pt/trace_pieces.h"

namespace prof {

// A block that ran to its end, and where that led.
struct TraceStep {
  const CodeBlock* block = nullptr;
  const CodeBlock* target = nullptr;  // null if it is missing, or tracing ended
  u64 to = 0;                         // 0 if it fell through, or went where the trace does not say

  bool branches() const { return to != 0 || (block->last.kind != BranchKind::None && !block->last.direct); }
};

// What happened between steps. The steps up to the next mark start at `address`, with its task and time.
struct TraceMark {
  enum class Type : u8 {
    Running,    // tracing begins or goes on
    Left,       // it ends with `step`, which started at `address`
    Stopped,    // it ends before the instruction at `address`
    Diverted,   // an interrupt or abort before the instruction at `value` led here
    Ptwrite,    // of `value`, by the last instruction
    Error,      // at `address`; `value` is the image of missing code
    Unfollowed  // the task ran while the trace was lost
  };
  Type type = Type::Running;
  TraceError error = TraceError::Overflow;
  u8 value_size = 0;
  u32 first_step = 0;
  TracedTask task;
  u32 life = 0;  // changes when the tid gets another program
  u64 time_ns = 0;
  u64 moment = 0;
  u64 address = 0;
  u64 value = 0;
  TraceStep step;  // `target` is the block at `address`, but for Left
};

struct WalkedPiece {
  std::vector<TraceMark> marks;  // in time order
  std::vector<TraceStep> steps;
};

struct WalkContext {
  const TraceSetting& setting;
  const ProcessModel& model;
  bool every_time = true;  // or else a mark for a new time only at each PSB
};

// `bytes` are the piece's. Replaces what `walked` holds. In a build without libipt, nothing ran.
void walk_piece(const WalkContext& context, BlockCache& blocks, const TracePiece& piece, Bytes bytes,
                WalkedPiece& walked);

}  // namespace prof
