#include "unwind/stack_bottom.h"

namespace prof {
namespace {

class BottomJudge {
 public:
  BottomJudge(WalkTools& tools, const WalkInput& input, const StoppedWalk& walk)
      : tools_(tools),
        convention_(tools.store.convention()),
        input_(input),
        walk_(walk),
        start_(input.registers.values[convention_.sp]),
        sp_(walk.registers.values[convention_.sp]),
        fp_(walk.registers.values[convention_.fp]),
        stack_(start_, input.stack),
        last_(tools.cache.find(walk.frames.back(), walk.last_is_return)) {}

  bool is_in_start_up() const {
    const Place place = input_.task.user_place(walk_.frames.back() - walk_.last_is_return);
    return tools_.store.with_file(place.image, [&](FileRules& file) { return file.is_start_up(place.offset); });
  }
  bool is_at_fiber_start() {
    if (last_.lacks_file || last_.kind == Kind::Signal || last_.kind == Kind::Stop) return false;
    const bool has_stepped = walk_.registers.pc != walk_.frames.back();
    return (has_stepped && was_never_called()) || is_calling_trampoline(has_stepped) ||
           (!has_stepped && has_no_room_for_caller());
  }
  u64 bytes_read() const { return stack_.used(); }

 private:
  using Kind = UnwindRule::Kind;
  static constexpr u64 kWordsSearched = 128;
  static constexpr u64 kNearbyFrame = 64 << 10;
  static constexpr u64 kOtherStack = 16 << 20;
  static constexpr u64 kAlignment = 16;

  bool has_sp() const { return walk_.registers.has(convention_.sp); }
  bool has_zero_fp() const { return walk_.registers.has(convention_.fp) && fp_ == 0; }

  Landing landing_at(u64 address) const {
    const Place place = input_.task.user_place(address);
    return tools_.store.with_file(place.image, [&](FileRules& file) { return file.landing_at(place.offset); });
  }

  // The kernel's copy stops at the end of the stack's memory.
  bool stack_ends_near(u64 address) const {
    const u64 size = input_.stack.size();
    return size != 0 && size < input_.stack_room && address - (start_ + size) + kAlignment < 2 * kAlignment;
  }

  bool stack_goes_on() {
    if (walk_.registers.has(convention_.fp) && last_.has_frame_record && fp_ - sp_ < kNearbyFrame) return true;
    for (u64 index = 0, word = 0; index < kWordsSearched && stack_.read(sp_ + index * 8, word); ++index) {
      if (tools_.cache.find(word & convention_.address_mask, true).call != UnwindRule::Call::None) return true;
    }
    return false;
  }

  // Assembly often has a table that says nothing of its pushes.
  bool is_frame_known() const {
    if (last_.kind == Kind::NoTable) return last_.evidence != UnwindRule::Evidence::None && has_zero_fp();
    const FrameLayout bare = frameless_layout(convention_);
    return last_.kind == Kind::General || last_.layout.cfa_register != bare.cfa_register ||
           last_.layout.cfa_offset != bare.cfa_offset || (!walk_.last_is_return && sp_ % kAlignment == 0);
  }

  bool was_never_called() {
    const u64 word = walk_.registers.pc;
    const UnwindRule target = tools_.cache.find(word, false);
    const bool is_code = target.kind != Kind::NotCode && target.call != UnwindRule::Call::Unseen;
    if (is_code && landing_at(word) == Landing::FiberExit) return true;
    if (!has_sp()) return (word == 0 || is_code) && last_.has_frame_record && walk_.kernel_walk_is_spent;
    if (stack_ends_near(sp_)) return true;
    return (word == 0 || is_code || has_zero_fp()) && is_frame_known() && !stack_goes_on();
  }

  bool callee_keeps_frame_record() {
    const u64 callee = walk_.frames[walk_.frames.size() - 2];
    return tools_.cache.find(callee, walk_.frames.size() > 2).has_frame_record;
  }

  bool is_calling_trampoline(bool has_stepped) {
    if (!walk_.last_is_return || walk_.frames.size() < 2 || last_.call == UnwindRule::Call::Unseen) return false;
    const auto traps = [&] { return landing_at(walk_.frames.back()) == Landing::Trap; };
    if (!has_sp()) return last_.kind == Kind::NoTable && walk_.kernel_walk_is_spent && traps();
    // corosensei's table leads on to the stack of whoever resumed the coroutine.
    if (last_.kind != Kind::NoTable && !has_stepped && walk_.missed.value_or(0) > kOtherStack) return traps();
    if (last_.kind != Kind::NoTable && is_frame_known()) return false;
    if (!has_stepped && stack_ends_near(sp_) && (has_zero_fp() || traps())) return true;
    // The ABI marks the outermost frame with a zero frame pointer, but other code may keep any number there.
    const bool is_marked = has_zero_fp() && callee_keeps_frame_record();
    return (is_marked || (last_.call == UnwindRule::Call::Indirect && traps())) && !stack_goes_on();
  }

  // The return address would be the first word past the stack's memory.
  bool has_no_room_for_caller() const {
    const FrameLayout& layout = last_.layout;
    if (last_.kind != Kind::Layout || layout.return_offset == 0 || !walk_.registers.has(layout.cfa_register)) {
      return false;
    }
    return stack_ends_near(walk_.registers.values[layout.cfa_register] + layout.cfa_offset + layout.return_offset);
  }

  WalkTools& tools_;
  const CallingConvention& convention_;
  const WalkInput& input_;
  const StoppedWalk& walk_;
  const u64 start_;
  const u64 sp_;
  const u64 fp_;
  StackCopy stack_;
  const UnwindRule last_;
};

}  // namespace

Unwound judge_stopped_walk(WalkTools& tools, const WalkInput& input, const StoppedWalk& walk, Unwound cut) {
  if (!is_cut(cut.end) || cut.end == StackEnd::TooDeep) return cut;
  // Inside execve, the registers may be the old program's and the stack the new one's.
  if (walk.frames.size() == 1 && input.task.user->before_exec.find(walk.frames[0]) != nullptr) return cut;
  BottomJudge judge(tools, input, walk);
  if (judge.is_at_fiber_start()) {
    return {StackEnd::Root, std::max(cut.bytes_needed, static_cast<u32>(judge.bytes_read()))};
  }
  const bool lacks_only_copy = cut.end == StackEnd::CopyTooShort || cut.end == StackEnd::NoStack;
  if (!lacks_only_copy || !judge.is_in_start_up()) return cut;
  return {StackEnd::Root, cut.end == StackEnd::CopyTooShort ? kMoreThanCopied : cut.bytes_needed};
}

}  // namespace prof
