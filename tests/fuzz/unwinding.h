// Unwinds one sample, and checks what must hold of any result.
#pragma once

#include "fuzz/fuzzing.h"
#include "process/chain.h"
#include "unwind/unwinder.h"

namespace prof {

inline void check_unwinding(Unwinder& unwinder, Attr attr, Sample sample, const TaskState& task) {
  std::vector<u64> chain;
  const Unwound unwound = unwinder.unwind(attr, sample, task, chain);

  attr.sample_type = PERF_SAMPLE_CALLCHAIN;
  attr.sample_stack_user = 8;
  sample.chain = Words(chain);
  std::vector<ChainFrame> frames;
  require(read_chain(attr, sample, frames, RuntimesOwnFrames::Shown) == unwound.end,
          "a reader learns how the stack ended");
}

}  // namespace prof
