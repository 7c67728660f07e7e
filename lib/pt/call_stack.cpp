#include "pt/call_stack.h"

namespace prof {
namespace {

// The kernel restarts a system call by going back over its instruction.
constexpr u64 kSyscallSize = 2;

bool enters_function(const TraceStep& step) {
  return step.target != nullptr && step.target->starts_function && step.target->function != step.block->function;
}

CallStack::Site site_of_last(const CodeBlock& block) {
  return {{block.place.image, block.place.offset + block.last_offset()}, block.function};
}

}  // namespace

void CallStack::keep(size_t depth) {
  calls_.resize(depth);
  sites_.resize(depth);
}

bool CallStack::return_elsewhere(const TraceStep& step) {
  if (calls_.empty()) return false;
  if (sites_.back().interrupted) {
    leaving_handler_ = true;  // for the code that calls sigreturn
    return false;
  }
  if (step.to == 0) {
    pop();
    return false;
  }
  // A retpoline returns from its own call to the address that it was to jump to.
  const CodeBlock& block = *step.block;
  if (calls_.back().to - calls_.back().from < 32 && sites_.back().function == block.function && block.count <= 2) {
    pop();
    if (!calls_.empty() && calls_.back().return_address == step.to) pop();
    return enters_function(step);
  }
  unwind_to_function(step.target);
  return false;
}

bool CallStack::jump(const TraceStep& step) {
  if (enters_function(step)) return true;
  // longjmp, or an exception on its way to a handler.
  if (step.block->loads_stack_pointer && step.block->last.kind == BranchKind::Jump && !step.block->last.direct &&
      (step.target == nullptr || step.target->function == 0 || step.target->function != step.block->function)) {
    unwind_to_function(step.target);
  }
  return false;
}

bool CallStack::unwind_to_address(u64 address) {
  constexpr size_t kFarthest = 256;
  for (size_t depth = calls_.size(); depth > 0 && calls_.size() - depth < kFarthest; --depth) {
    const u64 expected = calls_[depth - 1].return_address;
    if (expected != address && !(sites_[depth - 1].interrupted && expected - kSyscallSize == address)) continue;
    keep(depth - 1);
    return true;
  }
  return false;
}

// A trace has no stack pointer, so it cannot tell which of several frames of one function is meant.
void CallStack::unwind_to_function(const CodeBlock* target) {
  if (target == nullptr || target->function == 0) return keep(0);
  const auto found = std::ranges::find(sites_, target->function, &Site::function);
  const bool unique = std::ranges::count(sites_, target->function, &Site::function) == 1;
  keep(unique ? found - sites_.begin() : 0);
}

bool CallStack::resume(const TraceMark& mark) {
  auto paused = std::exchange(paused_, std::nullopt);
  if (paused && leaving_handler_ && !sites_.empty() && sites_.back().interrupted && paused_in_syscall_) {
    // After sigreturn the thread is where the signal found it, and may get another there.
    paused = {calls_.back().return_address, sites_.back()};
    pop();
    leaving_handler_ = false;
  }
  if (paused && (mark.address == paused->first || mark.address == paused->first - kSyscallSize)) return false;
  const bool at_start = mark.step.target != nullptr && mark.step.target->starts_function;
  if (!at_start && unwind_to_address(mark.address)) return false;
  if (paused && at_start) {
    push(paused->first, mark.address, paused->first, paused->second.place, paused->second.function);
    sites_.back().interrupted = true;
  } else if (!at_start) {
    unwind_to_function(paused ? nullptr : mark.step.target);
  }
  return at_start;
}

bool CallStack::take(const TraceMark& mark) {
  using Type = TraceMark::Type;
  if (std::exchange(life_, mark.life) != mark.life || mark.type == Type::Error || mark.type == Type::Unfollowed) {
    keep(0);
    paused_.reset();
    leaving_handler_ = false;
  }
  if (mark.type == Type::Ptwrite) return false;
  const bool was_running = std::exchange(running_, mark.type == Type::Running || mark.type == Type::Diverted);
  const CodeBlock* here = mark.step.target;
  if (mark.type == Type::Running && !was_running) return resume(mark);
  paused_in_syscall_ = mark.type == Type::Left;
  if (mark.type == Type::Diverted) unwind_to_function(here);
  if (mark.type == Type::Stopped)
    paused_ = {mark.address, here != nullptr ? Site{here->place, here->function} : Site()};
  if (mark.type == Type::Left) {
    const CodeBlock& block = *mark.step.block;
    if (block.last.kind == BranchKind::Syscall || block.last.kind == BranchKind::Interrupt) {
      paused_ = {mark.address + block.size, site_of_last(block)};
    } else {
      take(mark.step, mark.address);
    }
  }
  return false;
}

}  // namespace prof
