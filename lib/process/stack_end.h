// How a stack ends.
#pragma once

#include "base/types.h"

namespace prof {

// These numbers are stored: an unwound chain that is cut ends with that many PERF_CONTEXT_USER markers, which other
// readers pass over.
enum class StackEnd : u8 {
  Root = 0,
  CopyTooShort = 1,  // the next frame lies beyond the copy of the stack
  NoRule = 2,        // the code has no unwind table, and keeps no frame pointer
  NoFile = 3,        // the code's file could not be had
  NoCode = 4,        // the next return address is in no mapping, or makes no sense
  NoStack = 5,       // the kernel could copy nothing: the thread was starting, exiting, or faulting on its stack
  TooDeep = 6,
  Unchecked = 7,  // never stored: the kernel's frame-pointer walk does not say how it ended
  Untraced = 8,   // never stored: the outer calls were made before a hardware trace began, or resumed
  Asleep = 9,     // read from a waiting thread, of whose registers procfs gives only two
};

inline bool is_cut(StackEnd end) { return end != StackEnd::Root && end != StackEnd::Unchecked; }

}  // namespace prof
