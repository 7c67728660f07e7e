// Puts a thread's Python frames among its native ones.
#pragma once

#include "runtimes/live_runtime.h"
#include "runtimes/python/code_objects.h"

namespace prof::python {

enum class NativeRole : u8 {
  Foreign,  // a C extension, libc, or the program that embeds Python
  Interpreter,
  Evaluator,
  GilWait,  // the interpreter, where it has called libc to wait for the GIL
};

// `roles` has one for each of the stack's frames.
struct NativeStack {
  WalkedStack& stack;
  std::span<const NativeRole> roles;
  std::optional<SourceAddress> gil_wait;  // the frame that stands for that
};

// The frames of each call of the evaluator go just outside its native frame, and the interpreter's are hidden. Where
// the two stacks do not fit together, the result is a gap.
void merge_frames(const NativeStack& native, const NamedChain& chain);

// Only if the thread is running Python code, or may be.
void mark_gap(const NativeStack& native, GapCause cause);

}  // namespace prof::python
