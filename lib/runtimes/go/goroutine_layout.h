// What it takes to get from a thread that is on its system stack to the goroutine that it works for. Go changes these
// offsets between releases, so they are read from the runtime's own instructions, which stripping leaves alone.
#pragma once

#include "runtimes/go/module.h"

namespace prof::go {

// Addresses are the file's.
struct GoroutineLayout {
  Extent code;
  Extent cgocall;
  Extent asmcgocall;
  Extent cgocallback;
  Extent goexit;
  Extent sigpanic;
  Extent morestack;
  Extent morestack_noctxt;
  // Through these two, morestack hands a goroutine over to the scheduler.
  Extent gosched;
  Extent preempt_park;
  bool may_call_c = false;

  // The running `g` is this far from the thread pointer. In a shared library the loader stores that at `g_offset_slot`.
  i64 g_offset = 0;
  u64 g_offset_slot = 0;
  u32 goroutine_offset = 0;  // of `curg` in `m`
  u32 saved_fp_offset = 0;   // of `sched.bp` in `g`
  u32 callback_depth = 0;    // the size of cgocallback's frame
  // Before Go 1.21 asmcgocall has no frame, and cgocall's frame record is this far above the saved sp. Otherwise 0.
  u32 frameless_depth = 0;
};

// Empty unless it is an x86-64 Go program.
std::optional<GoroutineLayout> find_goroutine_layout(const ElfFile& file);

}  // namespace prof::go
