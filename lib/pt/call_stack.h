// One thread's open calls, rebuilt from its branches. Where the trace leaves them in doubt, it has none.
#pragma once

#include "pt/piece_walker.h"

namespace prof {

class CallStack {
 public:
  // Where an open call was made, and a number that the user of the stack may attach to it.
  struct Site {
    Place place;
    u64 function = 0;          // as in CodeBlock
    bool interrupted = false;  // a signal's handler is running above it
    u32 label = kNoLabel;
  };
  static constexpr u32 kNoLabel = ~u32{0};

  std::span<const OpenCall> calls() const { return calls_; }
  std::span<Site> sites() { return sites_; }
  u32 depth() const { return static_cast<u32>(calls_.size()); }
  bool is_running() const { return running_; }

  // Each of these tells whether a function was entered: by a call, a tail call, a stub's jump or a signal.

  // `address` is where the step's block starts.
  bool take(const TraceStep& step, u64 address) {
    const BranchKind kind = step.block->last.kind;
    if (kind == BranchKind::None || (kind == BranchKind::Conditional && step.to == 0)) return false;
    if (kind == BranchKind::Call) return call(step, address);
    if (kind == BranchKind::Return) return come_back(step);
    return jump(step);
  }
  // For a mark of any type. Left takes its step.
  bool take(const TraceMark& mark);

 private:
  bool call(const TraceStep& step, u64 address);
  bool come_back(const TraceStep& step);
  bool jump(const TraceStep& step);
  bool resume(const TraceMark& mark);
  void push(OpenCall call, Site site);
  void keep(size_t depth);
  bool unwind_to_address(u64 address);
  void unwind_to_function(const CodeBlock* target);

  std::vector<OpenCall> calls_;
  std::vector<Site> sites_;
  bool running_ = false;
  u32 life_ = 0;
  // Where the thread is to go on after the kernel, if that is where it went.
  std::optional<std::pair<u64, Site>> paused_;
  bool paused_in_syscall_ = false;
  bool leaving_handler_ = false;
};

}  // namespace prof
