// perf's --itrace, which says what to make of a trace.
#pragma once

#include "base/result.h"
#include "base/types.h"

namespace prof {

struct ItraceOptions {
  enum class Unit : u8 { Instructions, Nanoseconds };

  bool branches = false;  // b: all of them
  // c and r. As in perf, both keep the beginnings and ends of tracing; c has system calls and interrupts, and r the
  // returns from them.
  bool calls = false;
  bool returns = false;
  bool samples = false;  // i
  u64 period = 100'000;
  Unit unit = Unit::Nanoseconds;
  bool errors = false;    // e
  bool ptwrites = false;  // w
  u32 chain_size = 0;     // g: the most frames of a sample's call chain to show; 0 for no chain
};

// The value of --itrace, such as "be" or "i100usg32". An empty one means "ibew".
Result<ItraceOptions> parse_itrace(std::string_view text);

}  // namespace prof
