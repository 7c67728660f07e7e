// One step of unwinding by libunwind, for the rows that a compact rule cannot express.
#pragma once

#include "unwind/file_rules.h"

struct unw_addr_space;

namespace prof {

// One for each thread.
class LibunwindStep {
 public:
  // Distributions build libunwind for their own architecture only. For another, every step fails.
  explicit LibunwindStep(const CallingConvention& convention);

  // Turns `registers` into the caller's. `instruction` is the address in the process that `frame` was looked up at.
  bool leave_frame(const FrameDescription& frame, u64 instruction, Registers& registers, StackCopy& stack);

 private:
  struct Destroy {
    void operator()(unw_addr_space* space) const;
  };
  const CallingConvention& convention_;
  std::unique_ptr<unw_addr_space, Destroy> space_;
};

}  // namespace prof
