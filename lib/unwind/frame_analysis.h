// Finds a frame's layout from the instructions of a function that has no unwind table.
//
// The code is followed from the address to a return, which needs no symbol and shows where the return address is. If
// no return can be reached, it is followed from the function's entry to the address instead.
//
// The danger is a call that does not return, since other code comes after it. Paths with few calls are tried first,
// and callees are examined. Where doubt remains, the ABI decides: sp is a multiple of 16 at a call and is not at a
// function's entry, so a path that runs on into the next function contradicts itself. On aarch64 such a path
// has lost the link register.
#pragma once

#include "unwind/code_flow.h"
#include "unwind/frame_state.h"

namespace prof {

class FrameAnalysis {
 public:
  // All must outlive this.
  FrameAnalysis(const ElfFile& file, const FunctionStarts& functions, const CallingConvention& convention)
      : code_(file, functions), convention_(convention) {}

  // Of the kind Layout; or Stop if no layout can describe the frame. Empty if the code does not tell.
  std::optional<UnwindRule> rule_at(u64 address, bool is_return);
  // From sp to the CFA while a call is in progress. Empty unless the function always moves sp by constant amounts.
  std::optional<u32> fixed_frame_size(u64 entry, u64 return_address);

 private:
  struct Path;
  class Search;
  struct Goal {
    u64 address;
    bool is_return;
  };

  std::optional<FrameLayout> layout_from_entry(Goal goal);
  std::optional<FrameLayout> follow_from(u64 entry, bool is_certain, Goal goal);
  bool makes_frame_record(u64 address);
  UnwindRule rule_of(const std::optional<FrameLayout>& layout, Goal goal);

  CodeFlow code_;
  const CallingConvention& convention_;
  size_t steps_left_ = 0;  // for the present address
};

}  // namespace prof
