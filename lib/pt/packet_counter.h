// Counts the packets of Intel PT traces, with libipt if prof was built with it.
#pragma once

#include <map>

#include "base/result.h"
#include "base/types.h"

namespace prof {

struct PacketCounts {
  std::map<std::string_view, u64> by_kind;  // as `perf report -D` names them, without PAD
  u64 errors = 0;                           // each hides the packets up to the next PSB
};

class PacketCounter {
 public:
  // Fails in a build without libipt.
  static Result<PacketCounter> create();

  // Bytes that follow those added before. A packet may lie across two calls.
  void add(Bytes trace);
  // What is added next is another trace, or follows a gap, so it is read from its first PSB.
  void restart();

  const PacketCounts& counts() const { return counts_; }

 private:
  PacketCounter() = default;

  PacketCounts counts_;
  Buffer unread_;
  bool synchronised_ = false;
};

}  // namespace prof
