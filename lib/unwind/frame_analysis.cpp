#include "unwind/frame_analysis.h"

#include <deque>

namespace prof {
namespace {

constexpr size_t kMostStepsEachWay = 20'000;
constexpr size_t kMostStepsInSearch = 6'000;
constexpr size_t kStepsForCall = 20;  // what examining a callee is charged
constexpr i64 kCallAlignment = 16;

bool is_call_step(const InstructionStep& step) {
  return step.flow == InstructionStep::Flow::Call || step.flow == InstructionStep::Flow::IndirectCall;
}

}  // namespace

struct FrameAnalysis::Path {
  u64 address;
  FrameState state;
  FrameState::Value aligned;  // sp at the latest call that may not return
  bool has_called = false;
  bool is_doubtful = false;  // it has passed a call with arguments on the stack

  bool allows_aligned(FrameState::Value value) const { return value.minus(aligned).value_or(0) % kCallAlignment == 0; }
};

// Visits each instruction that can be reached once, by a path with as few calls as any.
class FrameAnalysis::Search {
 public:
  Search(FrameAnalysis& analysis, u64 start)
      : analysis_(analysis), start_(start), path_{start, FrameState(analysis.convention_)} {}

  // Starts as the call returns. False if it does not.
  bool begin_after(const InstructionStep& call) {
    path_.address -= call.size;
    return pass_call(call);
  }

  // Moves to the next instruction, which has then not yet been run. False if there is none.
  bool advance() {
    bool goes_on = seen_.empty() || pass();
    while (analysis_.steps_left_ > 0 && seen_.size() < kMostStepsInSearch) {
      if (goes_on && seen_.insert(path_.address).second) {
        --analysis_.steps_left_;
        step_ = analysis_.code_.step_at(path_.address);
        return true;
      }
      if (goes_on && path_.address == start_ && !path_.has_called) {
        sp_varies_ |= path_.state.sp() != FrameState::Value{analysis_.convention_.sp};
      }
      const bool is_at_call = branches_.empty();
      std::deque<Path>& waiting = !is_at_call ? branches_ : !calls_.empty() ? calls_ : calls_with_arguments_;
      if (waiting.empty()) break;
      path_ = std::move(waiting.front());
      waiting.pop_front();
      goes_on = !is_at_call || pass_call(analysis_.code_.step_at(path_.address));
    }
    return false;
  }

  const Path& path() const { return path_; }
  const InstructionStep& step() const { return step_; }
  // The start is in a loop that moves sp.
  bool sp_varies() const { return sp_varies_; }

 private:
  bool pass() {
    using Flow = InstructionStep::Flow;
    if (is_call_step(step_)) (path_.state.has_pushed_argument() ? calls_with_arguments_ : calls_).push_back(path_);
    const u64 next = path_.address + step_.size;
    if (step_.flow == Flow::Next || step_.flow == Flow::Padding) {
      path_.state.apply(step_);
      path_.address = next;
    } else if (step_.flow == Flow::Branch) {
      path_.state.pass_branch();
      // Backwards first, so that a loop is seen to move sp before its exit is believed.
      branches_.push_front(path_);
      branches_.front().address = std::max(next, step_.target);
      path_.address = std::min(next, step_.target);
    } else if (step_.flow == Flow::Jump) {
      path_.address = step_.target;
    } else {
      return false;
    }
    return true;
  }

  bool pass_call(const InstructionStep& call) {
    analysis_.steps_left_ -= std::min(analysis_.steps_left_, kStepsForCall);
    const CodeFlow::Returns returns = analysis_.code_.call_returns(path_.address, call);
    if (returns == CodeFlow::Returns::Never) return false;
    // GCC does not align sp for a callee that it knows to have no need of that.
    if (returns == CodeFlow::Returns::Perhaps) {
      if (!path_.allows_aligned(path_.state.sp())) return false;
      path_.aligned = path_.state.sp();
    }
    path_.has_called = true;
    if (returns != CodeFlow::Returns::Always && path_.state.has_pushed_argument()) path_.is_doubtful = true;
    path_.state.pass_call();
    path_.address += call.size;
    return true;
  }

  FrameAnalysis& analysis_;
  const u64 start_;
  Path path_;
  InstructionStep step_;
  std::deque<Path> branches_;
  std::deque<Path> calls_;
  // Tried last: if one does not return, the code after it has a smaller frame, and alignment does not show that.
  std::deque<Path> calls_with_arguments_;
  absl::flat_hash_set<u64> seen_;
  bool sp_varies_ = false;
};

std::optional<UnwindRule> FrameAnalysis::rule_at(u64 address, bool is_return) {
  using Flow = InstructionStep::Flow;
  constexpr size_t kMostJumps = 2;
  const Goal goal{address, is_return};
  const FrameLayout at_exit = frameless_layout(convention_);
  steps_left_ = kMostStepsEachWay;
  Search search(*this, address);
  bool is_indescribable = false;
  std::vector<Path> jumps;  // through a table, or to another function
  for (const bool goes_on = !is_return || search.begin_after(code_.call_before(address));
       goes_on && search.advance();) {
    const Path& path = search.path();
    const bool is_jump = search.step().flow == Flow::IndirectJump;
    const bool is_tail_call = is_jump && (search.step().target != 0 || path.state.has_just_restored());
    if (is_jump && !is_tail_call && jumps.size() < kMostJumps) jumps.push_back(path);
    if ((search.step().flow != Flow::Return && !is_tail_call) || !path.allows_aligned(path.state.cfa(at_exit)))
      continue;
    const auto layout = path.state.first_layout(at_exit);
    if (search.sp_varies() && (!layout || layout->cfa_register == convention_.sp)) return rule_of(std::nullopt, goal);
    if (layout && path.is_doubtful) return rule_of(layout_from_entry(goal).value_or(*layout), goal);
    if (layout) return rule_of(layout, goal);
    // While a frame is being realigned, another register holds the CFA, and what lies above sp only looks like a frame.
    const FrameState::Value cfa = path.state.cfa(at_exit);
    const bool is_realigning = cfa.base < Registers::kCount && cfa == FrameState::Value{cfa.base} &&
                               cfa.base != convention_.sp && cfa.base != convention_.fp;
    is_indescribable = !path.has_called || is_realigning;
    if (is_indescribable) break;
  }

  steps_left_ = kMostStepsEachWay;
  if (const auto layout = layout_from_entry(goal)) return rule_of(layout, goal);
  if (is_indescribable) return rule_of(std::nullopt, goal);
  // A case of a switch cannot be reached from the entry, but may lead back to the switch, which can.
  for (const Path& path : jumps) {
    steps_left_ = kMostStepsEachWay;
    const auto at_jump = path.address == address ? std::nullopt : layout_from_entry({path.address, false});
    if (!at_jump || !path.allows_aligned(path.state.cfa(*at_jump))) continue;
    if (const auto layout = path.state.first_layout(*at_jump)) return rule_of(layout, goal);
  }
  return std::nullopt;
}

std::optional<FrameLayout> FrameAnalysis::layout_from_entry(Goal goal) {
  const u64 instruction = goal.address - goal.is_return;
  if (const auto entry = code_.entry_of(instruction)) return follow_from(*entry, true, goal);
  for (const u64 entry : code_.breaks_before(instruction)) {
    if (steps_left_ == 0) break;
    if (const auto layout = follow_from(entry, false, goal)) return layout;
  }
  return std::nullopt;
}

// A guess at the entry must be borne out by a call or a return, and contradicted by none on the way to the goal. From
// within a frame, calls would seem to be misaligned, and an epilogue would pop what was never pushed.
std::optional<FrameLayout> FrameAnalysis::follow_from(u64 entry, bool is_certain, Goal goal) {
  const FrameLayout at_entry = frameless_layout(convention_);
  const FrameState::Value frame = FrameState::Value{convention_.sp}.plus(at_entry.cfa_offset);
  std::optional<FrameLayout> layout;
  bool is_borne_out = is_certain;
  for (Search search(*this, entry); search.advance();) {
    const Path& path = search.path();
    const InstructionStep& step = search.step();
    const std::optional<i64> depth = frame.minus(path.state.sp());
    if (depth && *depth < at_entry.cfa_offset) return std::nullopt;
    if (depth && step.flow == InstructionStep::Flow::Return) {
      if (*depth != at_entry.cfa_offset || !path.state.first_layout(at_entry)) return std::nullopt;
      is_borne_out = true;
    } else if (depth && is_call_step(step)) {
      if (!is_certain && !path.state.has_saved_return()) return std::nullopt;
      if (*depth % kCallAlignment == 0) {
        is_borne_out = true;
      } else if (!is_certain && code_.call_returns(path.address, step) < CodeFlow::Returns::Surely) {
        return std::nullopt;
      }
    }
    if (goal.is_return ? is_call_step(step) && path.address + step.size == goal.address
                       : path.address == goal.address) {
      layout = path.state.layout_since_entry();
      if (!layout) return std::nullopt;
    }
    if (layout && is_borne_out) return layout;
  }
  return std::nullopt;
}

std::optional<u32> FrameAnalysis::fixed_frame_size(u64 entry, u64 return_address) {
  const FrameState::Value frame = FrameState::Value{convention_.sp}.plus(frameless_layout(convention_).cfa_offset);
  steps_left_ = kMostStepsEachWay;
  std::optional<u32> size;
  size_t steps = 0;
  for (Search search(*this, entry); search.advance(); ++steps) {
    const Path& path = search.path();
    const std::optional<i64> depth = frame.minus(path.state.sp());
    if (!depth) return std::nullopt;
    if (!is_call_step(search.step()) || path.address + search.step().size != return_address) continue;
    // It must also be the function's own entry, and not that of a part which was split off.
    const auto layout = path.state.layout_since_entry();
    if (layout && layout->cfa_register == convention_.fp) size = static_cast<u32>(*depth);
  }
  return steps_left_ > 0 && steps < kMostStepsInSearch ? size : std::nullopt;
}

// An epilogue need not use the frame pointer, so only the prologue shows that there is one.
bool FrameAnalysis::makes_frame_record(u64 address) {
  constexpr int kLongestPrologue = 32;
  const auto entry = code_.entry_of(address);
  if (!entry) return false;
  steps_left_ = kLongestPrologue;
  for (Search search(*this, *entry); search.advance() && search.path().address <= address;) {
    const auto layout = search.path().state.layout_since_entry();
    if (layout && layout->cfa_register == convention_.fp) return true;
  }
  return false;
}

UnwindRule FrameAnalysis::rule_of(const std::optional<FrameLayout>& layout, Goal goal) {
  const i32 least = frameless_layout(convention_).cfa_offset;
  if (!layout || (layout->cfa_register == convention_.sp && layout->cfa_offset < least) ||
      (goal.is_return && layout->return_offset == 0)) {
    return {UnwindRule::Kind::Stop};
  }
  UnwindRule rule{.kind = UnwindRule::Kind::Layout, .layout = *layout};
  if (layout->fp_offset != 0 && layout->return_offset == layout->fp_offset + 8) {
    rule.has_frame_record = layout->cfa_register == convention_.fp ? layout->cfa_offset == -layout->fp_offset
                                                                   : makes_frame_record(goal.address - goal.is_return);
  }
  return rule;
}

}  // namespace prof
