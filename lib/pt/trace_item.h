// What decoding an Intel PT trace yields: branches, samples, PTWRITE values and errors, each of one thread.
#pragma once

#include "records/sample.h"

namespace prof {

enum class BranchKind : u8 {
  None,  // tracing begins, or ends at an instruction that is no branch
  Call,
  Return,
  Conditional,  // only when taken
  Jump,
  Syscall,
  Sysret,
  Interrupt,  // an INT instruction
  InterruptReturn,
  Asynchronous,  // an interrupt, a fault or an abort came before the instruction at `from`
};

enum class TraceError : u8 {
  Overflow,     // the CPU dropped packets
  Gap,          // the AUX buffer was full, or time passed between two snapshots
  Wrapped,      // a snapshot's older bytes were overwritten
  MissingCode,  // `from` is in no file that is known to be the one that ran
  Mismatch,     // the packets do not fit the code
  BadPacket,
  UnknownThread,  // no record says whose trace this is
};
inline constexpr size_t kTraceErrorKinds = 7;

// "overflow: the CPU dropped packets"
std::string_view describe(TraceError error);

// A call that has not returned.
struct OpenCall {
  u64 from = 0;
  u64 to = 0;  // 0 when it left what is traced
  u64 return_address = 0;
};

struct TraceItem {
  enum class Type : u8 { Branch, Sample, Ptwrite, Error };
  Type type = Type::Branch;
  BranchKind kind = BranchKind::None;
  bool trace_begins = false;  // `from` is 0
  bool trace_ends = false;    // `to` is 0, unless the trace says where it went
  TraceError error = TraceError::Overflow;
  u8 payload_size = 0;

  u32 cpu = kNoCpu;  // of a per-CPU trace
  u32 pid = kNoTask;
  u32 tid = kNoTask;
  u64 time_ns = 0;  // in perf's clock, as of the last timing packet; 0 in a trace without any
  u64 moment = 0;   // for ProcessModel::at

  u64 from = 0;  // also the address of a sample, a PTWRITE or an error
  u64 to = 0;
  u64 payload = 0;       // of a PTWRITE
  u64 period = 0;        // of a sample: the instructions since the one before
  u64 instructions = 0;  // that this thread has run so far, this one included

  // Only calls that the trace shows are open, so a thread may return with none. The outermost comes first. It is the
  // stack after the item, and is valid while the item is being visited. An error empties it, a longjmp takes several
  // calls off it, and a tail call or a PLT stub's jump leaves it as it is.
  std::span<const OpenCall> stack;
  u32 depth_before = 0;
};

}  // namespace prof
