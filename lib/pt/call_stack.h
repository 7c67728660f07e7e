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
  [[gnu::always_inline]] bool take(const TraceStep& step, u64 address) {
    const BranchKind kind = step.block->last.kind;
    if (kind == BranchKind::None || (kind == BranchKind::Conditional && step.to == 0)) return false;
    if (kind == BranchKind::Call) return call(step, address);
    if (kind != BranchKind::Return) {
      return (step.target == nullptr || step.target->function != step.block->function ||
              step.block->loads_stack_pointer) &&
             jump(step);
    }
    if (calls_.empty() || calls_.back().return_address != step.to) return return_elsewhere(step);
    pop();
    return false;
  }
  // For a mark of any type. Left takes its step.
  bool take(const TraceMark& mark);

 private:
  static constexpr size_t kDeepest = size_t{1} << 20;

  bool call(const TraceStep& step, u64 address) {
    const CodeBlock& block = *step.block;
    const u64 end = address + block.size;
    if (step.to == end) return false;  // it only reads its own address
    push(end - block.last.size, step.to, end, {block.place.image, block.place.offset + block.last_offset()},
         block.function);
    // A retpoline calls into its own middle.
    const CodeBlock* target = step.target;
    return target != nullptr &&
           (target->starts_function || target->function == 0 || target->function != block.function);
  }

  // Field by field: copying a structure that was just written stalls the CPU.
  void push(u64 from, u64 to, u64 return_address, Place place, u64 function) {
    if (calls_.size() == kDeepest) keep(0);
    OpenCall& call = calls_.emplace_back();
    call.from = from;
    call.to = to;
    call.return_address = return_address;
    Site& site = sites_.emplace_back();
    site.place.image = place.image;
    site.place.offset = place.offset;
    site.function = function;
  }
  void pop() {
    calls_.pop_back();
    sites_.pop_back();
  }

  bool return_elsewhere(const TraceStep& step);
  bool jump(const TraceStep& step);
  bool resume(const TraceMark& mark);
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
