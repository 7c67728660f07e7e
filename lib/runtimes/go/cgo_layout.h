// What it takes to get from a thread that is in C to the goroutine that called it. Go changes these offsets from one
// release to the next, so they are read from the runtime's own instructions, which stripping leaves alone.
#pragma once

#include "runtimes/go/module.h"

namespace prof::go {

// Addresses are the file's.
struct CgoLayout {
  Extent code;
  Extent cgocall;
  Extent asmcgocall;
  Extent cgocallback;
  Extent goexit;
  Extent sigpanic;

  // The running `g` is this far from the thread pointer. In a shared library the loader stores that at `g_offset_slot`.
  i64 g_offset = 0;
  u64 g_offset_slot = 0;
  u32 goroutine_offset = 0;  // of `curg` in `m`
  u32 callback_depth = 0;    // the size of cgocallback's frame
  // Before Go 1.21 asmcgocall has no frame, and cgocall's frame record is this far above the saved sp. Otherwise 0.
  u32 frameless_depth = 0;
};

// Empty unless it is an x86-64 Go program that uses cgo.
std::optional<CgoLayout> find_cgo_layout(const ElfFile& file);

}  // namespace prof::go
