// Why a flight recorder wrote a recording, and the state of memory then.
#pragma once

#include <optional>
#include <string>

#include "base/types.h"

namespace prof {

struct Firing {
  std::string trigger;  // as the user wrote it: "kmem_activity"
  std::string source;   // which of its sources fired: "vmscan:mm_vmscan_kswapd_wake"
  std::string detail;   // whatever else is known, as a phrase: "in dd (pid 71) on CPU 2"; may be empty
  u64 time_ns = 0;      // on the samples' clock
};

struct MemoryState {};

struct Episode {
  Firing firing;
  u64 wall_ns = 0;    // of the firing
  u64 before_ns = 0;  // as asked for
  u64 after_ns = 0;
  // What the recording covers. Less than was asked for if the recorder was younger, its memory too small, or it was
  // stopped.
  u64 held_before_ns = 0;
  u64 held_after_ns = 0;
  bool overwritten = false;  // memory was too small
  MemoryState memory;
};

// The content of an Episode attachment.
Buffer encode_episode(const Episode& episode);
std::optional<Episode> decode_episode(Bytes content);

}  // namespace prof
