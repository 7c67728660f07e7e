// Finds the machine code that V8 has generated at an address, and what it was compiled from.
#pragma once

#include <absl/container/inlined_vector.h>

#include <map>

#include "runtimes/v8/deopt_points.h"
#include "runtimes/v8/functions.h"

namespace prof::v8 {

// The innermost first.
using SourceFrames = absl::InlinedVector<SourceAddress, 2>;

// V8 takes memory for code in aligned pages of this size.
inline constexpr int kPageBits = 18;

struct Code {
  enum class Kind : u8 { Builtin, Wrapper, RegularExpression, Baseline, Optimised };

  Kind kind = Kind::Builtin;
  u64 start = 0;
  u32 size = 0;

  u64 bytecode = 0;  // of baseline code
  BytecodeEnds bytecode_ends;

  // For optimised code.
  struct InlinedCall {
    Position position;  // in the caller
    FunctionRef callee;
  };
  FunctionRef function;
  PositionTable positions;
  std::vector<InlinedCall> calls;
  std::vector<Safepoint> safepoints;
  u32 exits = 0;               // the offset of the calls to the deoptimiser, which end the code
  bool is_placed = true;       // false if there is no telling where the inlined calls are
  bool was_confirmed = false;  // a frame has agreed with it

  // What shows that it is still there.
  u64 data = 0;
  u64 header_address = 0;
  std::array<u64, 3> header{};
  u64 found_ns = 0;
  u64 checked_ns = 0;

  // For optimised code. False if an inlined function cannot be named or placed.
  bool add_frames(u64 address, SourceFrames& frames) const;
};

// One thread at a time may use it.
class CodeSpace {
 public:
  CodeSpace(Heap& heap, Functions& functions) : heap_(heap), functions_(functions) {}

  // It looks again at code that it last saw before `seen_since_ns`. The result lasts until the next call.
  Code* find(u64 address, u64 now_ns, u64 seen_since_ns);

  size_t bytes() const { return bytes_; }

 private:
  static constexpr size_t kMostInlinedCalls = 1024, kMostBarePages = 4096;
  static constexpr u64 kBareNs = 500'000'000;

  bool is_same_origin(const Code& code) const;
  std::optional<Code> search(u64 address, u64 now_ns);
  std::optional<Code> read_code(u64 header_address, u64& object);
  bool read_origin(u64 object, Code& code);
  FunctionRef function_at(u64 shared);

  Heap& heap_;
  Functions& functions_;
  std::map<u64, Code> codes_;  // by start
  // By page, up to where it has lately had no header. WebAssembly's have none.
  absl::flat_hash_map<u64, u64> bare_;
  u64 bare_until_ns_ = 0;
  size_t bytes_ = 0;
};

}  // namespace prof::v8
