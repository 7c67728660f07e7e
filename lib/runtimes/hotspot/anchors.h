// Where a thread's Java frames begin. The VM notes that whenever the thread calls native code.
#pragma once

#include <map>

#include "runtimes/hotspot/layout.h"

namespace prof::hotspot {

struct Anchor {
  u64 pc = 0, sp = 0, fp = 0;  // pc is near the call
};

// One thread at a time may use it.
class Anchors {
 public:
  Anchors(const Layout& layout, const TargetMemory& memory) : layout_(layout), memory_(memory) {}

  // As it is now, for the thread whose stack is the first at or above `sp`.
  Anchor above(u64 sp);

 private:
  void list_threads();

  const Layout& layout_;
  const TargetMemory& memory_;
  std::map<u64, u64> threads_;  // by the ends of their stacks
  u64 listed_ns_ = 0;
};

}  // namespace prof::hotspot
