// The points at which optimised code can return to the interpreter, and the frames that V8 would rebuild there.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtimes/v8/heap.h"

namespace prof::v8 {

struct RebuiltFrame {
  u32 literal = 0;  // the index of its function among the code's literals
  i32 bytecode_offset = 0;
};
// By the offset at which each is described; the outermost frame first.
using Translations = std::map<u32, std::vector<RebuiltFrame>>;
// In the format of V8 13.6. Empty if they are malformed or too long.
std::optional<Translations> read_translations(Bytes encoded);

// A call during which the code may be given up.
struct Safepoint {
  u32 return_offset = 0;
  u32 point = 0;  // an index
  u32 exit = 0;   // the offset of that point's exit
};
// From the table that follows the instructions. Empty if it cannot be read.
std::vector<Safepoint> read_safepoints(const Heap& heap, u64 table, bool is_maglevs);

}  // namespace prof::v8
