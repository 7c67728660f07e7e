// V8's tables from a place in bytecode or machine code to a place in a script.
#pragma once

#include <optional>
#include <vector>

#include "base/cursor.h"

namespace prof::v8 {

struct Position {
  i32 in_script = -1;  // -1 if unknown
  i32 inlining = -1;   // the index of the inlined call that it is in; -1 for the function itself

  static Position unpack(u64 bits);
};

class PositionTable {
 public:
  using Entries = std::vector<std::pair<u32, Position>>;  // each holds from its offset on

  PositionTable() = default;
  explicit PositionTable(Entries entries) : entries_(std::move(entries)) {}
  explicit PositionTable(Bytes encoded);

  Position at(u32 offset) const;
  bool empty() const { return entries_.empty(); }
  size_t bytes() const { return entries_.size() * sizeof(entries_[0]); }

 private:
  Entries entries_;
};

// For baseline code: where the instructions of each bytecode end, and where that bytecode is.
using BytecodeEnds = std::vector<std::pair<u32, u32>>;
// Empty unless the table and the bytecode end together.
BytecodeEnds find_bytecode_ends(Bytes table, Bytes bytecode, Bytes bytecode_sizes);

}  // namespace prof::v8
