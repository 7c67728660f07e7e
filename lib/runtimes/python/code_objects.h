// Turns the frames that the probe read into functions and lines, soon after and while their code is still there.
#pragma once

#include "runtimes/python/objects.h"
#include "runtimes/python/qualified_names.h"
#include "runtimes/source_functions.h"

namespace prof::python {

// A thread's Python frames, from the innermost on, as words that a capture can keep.
//
// A SourceAddress's word is a frame. Any other ends the frames that one call of the evaluator runs, and is an address
// in that call's native frame, or 0.
struct NamedChain {
  ChainEnd end = ChainEnd::Broken;
  bool is_surely_own = false;  // and not that of the thread with the next stack
  std::span<const u64> words;

  // Of what CodeObjects::name has left.
  static NamedChain from(std::span<const u64> named);
};

// Those of one process. One thread at a time may use it.
class CodeObjects {
 public:
  CodeObjects(const Build& build, u64 bias, const TargetMemory& memory, SourceFunctions& functions);

  // Replaces the probe's words with a NamedChain's.
  // True if it knew all the code already.
  bool name(std::vector<u64>& words);

 private:
  struct Code {
    SourceFunctionRef function;  // null for code that is the interpreter's own
    LineTable lines;
    std::vector<u32> copies;  // the low halves of their addresses
  };

  Code* find(const ProbedFrame& frame);
  std::optional<Code> read(const ProbedFrame& frame);
  LineTable read_lines(const ObjectHead& code, u32 first_line) const;
  u32 line_of(const ProbedFrame& frame, Code& code);
  void read_copies(u64 address, Code& code);

  const Layout& layout_;
  const ProbeParameters parameters_;
  const TargetMemory& memory_;
  SourceFunctions& functions_;
  QualifiedNames qualified_names_;
  absl::flat_hash_map<std::pair<u64, u32>, Code> known_;  // by address and fingerprint
  bool has_read_ = false;                                 // for the chain that is being named
  size_t known_bytes_ = 0;
  std::vector<u64> named_;
};

}  // namespace prof::python
