// The points at which Maglev's code can return to the interpreter, and the frames that V8 would rebuild there.
// The formats are those of V8 13.6.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/cursor.h"

namespace prof::v8 {

struct RebuiltFrame {
  u32 literal = 0;  // the index of its function among the code's literals
  i32 bytecode_offset = 0;
};
// By the offset at which each is described; the outermost frame first.
using Translations = std::map<u32, std::vector<RebuiltFrame>>;
// Empty if they are malformed or too long.
std::optional<Translations> read_translations(Bytes encoded);

// A call during which the code may be given up.
struct Safepoint {
  u32 return_offset = 0;
  u32 point = 0;  // an index
  u32 exit = 0;   // the offset of that point's exit
};
inline constexpr size_t kSafepointHeaderBytes = 16;
// Of the whole table that begins so.
u64 safepoint_table_bytes(Bytes header);
std::vector<Safepoint> read_safepoints(Bytes table);

}  // namespace prof::v8
