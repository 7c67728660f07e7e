#include "unwind/stack_walk.h"

#include <utility>

#include "runtimes/live_runtime.h"
#include "unwind/stack_bottom.h"

namespace prof {
namespace {

constexpr size_t kMostChainEntries = 4096;
// A frame pointer further than this above sp is taken for some other number.
constexpr u64 kLargestFrame = 16 << 20;

// What to show as the callers of a runtime's code that foreign code has called back.
enum class Callbacks { ThroughForeignCode, OnOwnStack };

class StackWalk {
 public:
  // Keeping every callee-saved register costs time, and few frames need them. Without `all_registers`, a walk that
  // meets such a frame stops and says so.
  StackWalk(WalkTools& tools, const WalkInput& input, std::vector<u64>& chain, bool all_registers, Callbacks callbacks)
      : tools_(tools),
        convention_(tools.store.convention()),
        input_(input),
        chain_(chain),
        all_registers_(all_registers),
        callbacks_(callbacks),
        registers_(input.registers),
        stack_(sp(), input.stack),
        kernel_fp_(fp()),
        kernel_agrees_(registers_.has(convention_.fp) && !input.kernel_walk.empty() &&
                       input.kernel_walk[0] == registers_.pc) {}

  Unwound run();
  bool needs_all_registers() const { return needs_all_registers_; }
  bool could_stay_on_own_stack() const { return could_stay_on_own_stack_; }

 private:
  using Kind = UnwindRule::Kind;
  using Evidence = UnwindRule::Evidence;
  // Empty when the registers have become the caller's.
  using Ending = std::optional<StackEnd>;

  u64 sp() const { return registers_.values[convention_.sp]; }
  u64 fp() const { return registers_.values[convention_.fp]; }

  StackEnd walk();
  void add_frame();
  Ending step(const UnwindRule& rule);
  Ending step_by_layout(const FrameLayout& layout, bool has_frame_record);
  Ending step_out_of_realigned(FrameLayout layout);
  Ending step_by_libunwind();
  Ending step_out_of_signal();
  std::optional<Ending> step_by_runtime(const UnwindRule& rule);
  Ending step_without_table(UnwindRule rule);
  std::optional<Ending> step_out_of_leaf(const UnwindRule& rule, StackEnd failure);
  Ending step_by_kernel_walk();
  Ending step_out_of_injected_call(const UnwindRule& rule);
  Ending step_over_switch();
  Ending step_over_bare_switch();
  Ending step_over_hidden_caller();
  Ending add_hidden_caller(u64 address, std::optional<u64> to_callee);
  Ending step_out_of_callback(const UnwindRule& rule);
  Ending step_out_of_growth();
  bool is_builtin() const {
    return std::ranges::any_of(tools_.runtimes, [&](RuntimeProcess* it) { return it->steps_over(registers_.pc); });
  }
  Ending step_out_of_frameless_builtin(UnwindRule rule);
  void recover_fp(const FrameLayout& layout);
  void restore_fp_saved_below_sp();
  void remember_frame();
  bool is_in_remembered_frame();
  bool is_unseen_signal_return();
  bool could_be_return_address(u64 word);
  bool kernel_is_at_frame() const;
  void pass_frame_record(u64 used_before);
  void note_gap(u64 cfa);
  StackEnd beyond_copy() const;
  StackEnd missing_register() const { return lost_to_copy_ || stack_.missed() ? beyond_copy() : StackEnd::NoRule; }

  WalkTools& tools_;
  const CallingConvention& convention_;
  const WalkInput& input_;
  std::vector<u64>& chain_;
  const bool all_registers_;
  const Callbacks callbacks_;
  bool needs_all_registers_ = false;
  bool could_stay_on_own_stack_ = false;
  StackGap gap_;

  // When sp is not known, its value is a lower bound.
  Registers registers_;
  StackCopy stack_;
  bool is_return_ = false;
  bool was_interrupted_ = false;              // the latest step led to code that a signal interrupted
  bool expects_planted_ = false;              // the latest step led to where a runtime left its own stack
  bool on_other_stack_ = false;               // than the one that was copied
  bool is_handed_over_ = false;               // the walk has passed a Handover
  bool lost_to_copy_ = false;                 // only the kernel's walk is left
  StackEnd if_no_return_ = StackEnd::NoCode;  // should the latest step have led to no return address

  // The kernel's walk read kernel_walk[kernel_index_] from the frame record at kernel_fp_.
  u64 kernel_fp_;
  size_t kernel_index_ = 1;
  bool kernel_agrees_;

  // The latest run of frames that the kernel's walk would have given as well.
  struct {
    u64 bytes_before = 0;
    size_t end = 0;  // the length of the chain with the run's last frame; 0 if there has been no run
  } run_;
};

Unwound StackWalk::run() {
  tools_.cache.enter(input_.task.user->space);
  const size_t first = chain_.size();
  StackEnd end = walk();
  u64 needed = run_.end == chain_.size() ? run_.bytes_before : stack_.used();
  if (end == StackEnd::Root) {
    const bool ends_after_run = run_.end != 0 && run_.end < chain_.size();
    if (ends_after_run && tools_.joiner.learn(std::span(chain_).subspan(run_.end - 1), input_.task)) {
      needed = run_.bytes_before;
    }
  } else if ((end == StackEnd::CopyTooShort || end == StackEnd::NoStack) && is_return_) {
    const std::span<const u64> callers = tools_.joiner.callers_of(registers_.pc, input_.task);
    chain_.insert(chain_.end(), callers.begin(), callers.end());
    if (!callers.empty()) end = StackEnd::Root;
  }
  if (end == StackEnd::CopyTooShort) needed = input_.stack.size();
  const Unwound unwound{end, static_cast<u32>(needed), end == StackEnd::NoStack ? gap_ : StackGap()};
  if (end == StackEnd::Root || on_other_stack_ || (needs_all_registers_ && !all_registers_)) return unwound;
  const StoppedWalk stopped{std::span(chain_).subspan(first), registers_, is_return_,
                            kernel_index_ >= input_.kernel_walk.size(), stack_.missed()};
  return judge_stopped_walk(tools_, input_, stopped, unwound);
}

void StackWalk::add_frame() {
  chain_.push_back(registers_.pc);
  if (tools_.runtimes.empty()) return;
  tools_.pointers.resize(chain_.size());
  tools_.pointers.back() = {registers_.has(convention_.sp) ? sp() : 0, registers_.has(convention_.fp) ? fp() : 0};
}

StackEnd StackWalk::walk() {
  add_frame();
  const UnwindRule* rule = &tools_.cache.find(registers_.pc, false);
  while (true) {
    if_no_return_ = StackEnd::NoCode;
    was_interrupted_ = false;
    if (const Ending ending = step(*rule)) return *ending;
    if (chain_.size() >= kMostChainEntries) return StackEnd::TooDeep;

    const bool is_return = !was_interrupted_ && !expects_planted_;
    rule = &tools_.cache.find(registers_.pc, is_return);
    if (is_return ? !rule->can_be_returned_to() : rule->kind == Kind::NotCode) return if_no_return_;
    if (is_context_marker(registers_.pc)) return StackEnd::NoCode;
    if (std::exchange(expects_planted_, false) && !rule->is_trampoline) return StackEnd::NoRule;
    is_return_ = is_return;
    if (rule->lacks_file && is_unseen_signal_return()) [[unlikely]] {
      static constexpr UnwindRule kSignalRule{.kind = Kind::Signal, .is_trampoline = true};
      rule = &kSignalRule;
    }
    if (!is_return || rule->is_trampoline) [[unlikely]] {
      if (run_.end == chain_.size() + 1) ++run_.end;
      chain_.push_back(static_cast<u64>(PERF_CONTEXT_USER));
    }
    add_frame();
  }
}

StackWalk::Ending StackWalk::step(const UnwindRule& rule) {
  switch (rule.kind) {
    case Kind::Layout:
      // The rule may be a guess from the instructions, which V8's builtins defeat by moving their return address.
      if (!is_return_ && rule.call != UnwindRule::Call::Unseen) {
        if (const auto ending = step_by_runtime(rule)) return *ending;
      }
      if (is_return_ && rule.layout.fp_offset == 0 && is_builtin()) [[unlikely]]
        return step_out_of_frameless_builtin(rule);
      if (input_.time_ns == 0 && rule.has_frame_record && !registers_.has(convention_.fp)) [[unlikely]]
        recover_fp(rule.layout);
      if (rule.after_clone && !registers_.has(0)) return StackEnd::NoRule;
      if (rule.after_clone && registers_.values[0] == 0) return StackEnd::Root;
      if (rule.layout.cfa_is_stored) [[unlikely]]
        return step_out_of_realigned(rule.layout);
      return step_by_layout(rule.layout, rule.has_frame_record);
    case Kind::General:
      return step_by_libunwind();
    case Kind::NoTable:
      if (const auto ending = step_by_runtime(rule)) return *ending;
      return step_without_table(rule);
    case Kind::Signal:
      return step_out_of_signal();
    case Kind::Injected:
      return step_out_of_injected_call(rule);
    case Kind::Switch:
      return step_over_switch();
    case Kind::BareSwitch:
      return step_over_bare_switch();
    case Kind::Callback:
      return step_out_of_callback(rule);
    case Kind::Growth:
      return step_out_of_growth();
    case Kind::Handover:
      is_handed_over_ = true;
      return step_by_layout(rule.layout, rule.has_frame_record);
    case Kind::Root:
      return StackEnd::Root;
    case Kind::Stop:
      return StackEnd::NoRule;
    default:
      return StackEnd::NoCode;
  }
}

StackWalk::Ending StackWalk::step_by_layout(const FrameLayout& layout, bool has_frame_record) {
  u64 cfa = registers_.values[layout.cfa_register] + layout.cfa_offset;
  if (!registers_.has(layout.cfa_register) || lost_to_copy_) [[unlikely]] {
    if (has_frame_record && lost_to_copy_) return step_by_kernel_walk();
    if (lost_to_copy_ && on_other_stack_ && layout.fp_offset == 0) return step_over_hidden_caller();
    if (!has_frame_record || !registers_.has(convention_.fp)) {
      needs_all_registers_ = layout.cfa_register != convention_.sp && layout.cfa_register != convention_.fp;
      return missing_register();
    }
    cfa = fp() - layout.fp_offset;
  }
  // Only a leaf that returns through the link register has no frame at all.
  if (cfa < sp() + is_return_) return StackEnd::NoCode;

  const bool kernel_is_here = has_frame_record && kernel_is_at_frame() && fp() == cfa + layout.fp_offset;
  const u64 used_before = stack_.used();
  const bool is_record_below_sp = has_frame_record && fp() == cfa + layout.fp_offset && fp() + 8 == sp();
  if (!leave_frame(convention_, layout, cfa, all_registers_, registers_, stack_)) {
    if (kernel_is_here) return step_by_kernel_walk();
    note_gap(cfa);
    const bool is_bare = on_other_stack_ && !is_return_ && layout.fp_offset == 0;
    return is_bare ? step_over_hidden_caller() : missing_register();
  }
  if (is_record_below_sp) restore_fp_saved_below_sp();
  if (kernel_is_here) pass_frame_record(used_before);
  return std::nullopt;
}

// Few builtins call without a frame. In a stripped file the rule may instead come from a wrong guess at the entry.
// `rule` is a copy, as another is looked up here.
StackWalk::Ending StackWalk::step_out_of_frameless_builtin(UnwindRule rule) {
  const FrameLayout& layout = rule.layout;
  u64 word = 0;
  if (layout.cfa_register == convention_.sp && !lost_to_copy_ &&
      stack_.read(sp() + layout.cfa_offset + layout.return_offset, word) && !could_be_return_address(word)) {
    if (const auto ending = step_by_runtime(rule)) return *ending;
  }
  return step_by_layout(layout, rule.has_frame_record);
}

// procfs does not give the frame pointer of a waiting thread, and the functions that it has called may not have saved
// it.
void StackWalk::recover_fp(const FrameLayout& layout) {
  if (!is_return_ || layout.cfa_register != convention_.fp || layout.cfa_is_stored || !registers_.has(convention_.sp))
    return;
  const Place place = input_.task.user_place(registers_.pc);
  const auto size =
      tools_.store.with_file(place.image, [&](FileRules& file) { return file.fixed_frame_size(place.offset); });
  if (size) registers_.set(convention_.fp, sp() + *size - layout.cfa_offset);
}

StackWalk::Ending StackWalk::step_out_of_realigned(FrameLayout layout) {
  if (lost_to_copy_ || !registers_.has(convention_.fp)) return missing_register();
  const u64 slot = fp() + layout.cfa_offset;
  u64 cfa = 0;
  if (slot < sp()) return StackEnd::NoRule;  // it has yet to be pushed
  if (!stack_.read(slot, cfa)) return beyond_copy();
  if (cfa - fp() > kLargestFrame) return StackEnd::NoRule;
  layout.cfa_offset = static_cast<i32>(cfa - fp());
  layout.fp_offset = -layout.cfa_offset;
  return step_by_layout(layout, true);
}

// Go's is there on aarch64, and in Duff's device on x86-64. For the innermost frame that is not in the copy, but the
// value can only have been the address of the caller's own record.
void StackWalk::restore_fp_saved_below_sp() {
  if (u64 saved = 0; stack_.holds(fp()) && stack_.read(fp(), saved)) return registers_.set(convention_.fp, saved);
  const UnwindRule& caller = tools_.cache.find(registers_.pc, true);
  if (!caller.has_frame_record || caller.layout.cfa_register != convention_.sp)
    return registers_.forget(convention_.fp);
  registers_.set(convention_.fp, sp() + caller.layout.cfa_offset + caller.layout.fp_offset);
}

// Where there is a link register, the handler has made room on the stack for the interrupted code's.
StackWalk::Ending StackWalk::step_out_of_injected_call(const UnwindRule& rule) {
  was_interrupted_ = true;
  if (const Ending ending = step_by_layout(rule.layout, rule.has_frame_record)) return ending;
  if (!convention_.has_link_register || lost_to_copy_) return std::nullopt;
  if (u64 link = 0; stack_.read(sp(), link)) registers_.set(convention_.return_column, link);
  registers_.set(convention_.sp, sp() + 16);
  return std::nullopt;
}

// The frame record is in the copy if the stack has not been changed after all. Otherwise only the kernel has read it.
StackWalk::Ending StackWalk::step_over_switch() {
  if (lost_to_copy_) return step_by_kernel_walk();
  if (!registers_.has(convention_.fp)) return missing_register();
  const bool kernel_is_here = kernel_is_at_frame();
  const u64 record = fp();
  if (convention_.has_link_register || !stack_.holds(record) || !stack_.holds(record + 8)) {
    on_other_stack_ = true;
    return kernel_is_here ? step_by_kernel_walk() : StackEnd::NoStack;
  }
  const u64 used_before = stack_.used();
  registers_.set(convention_.sp, record);
  if (!leave_frame(convention_, {.return_offset = -8, .fp_offset = -16}, record + 16, false, registers_, stack_)) {
    return beyond_copy();
  }
  if (kernel_is_here) pass_frame_record(used_before);
  return std::nullopt;
}

StackWalk::Ending StackWalk::step_over_bare_switch() {
  const u64 address = registers_.pc;
  const auto to_callee = is_return_ ? std::optional(chain_[chain_.size() - 2] - address) : std::nullopt;
  if (const Ending ending = step_over_switch()) return ending;
  return add_hidden_caller(address, to_callee);
}

// For a function that leaves the frame pointer alone, on a stack that was not copied: one that a signal interrupted, or
// one of Go 1.19's write barriers.
StackWalk::Ending StackWalk::step_over_hidden_caller() {
  const u64 address = registers_.pc;
  const StackEnd failure = missing_register();
  if ((!lost_to_copy_ && !kernel_is_at_frame()) || step_by_kernel_walk()) return failure;
  if (!add_hidden_caller(address, std::nullopt)) return std::nullopt;
  registers_.pc = address;  // lest the stack be joined to the callers of another frame than its last
  return failure;
}

// The frame pointer has led past the caller of the function at `address`, which only its runtime can name.
StackWalk::Ending StackWalk::add_hidden_caller(u64 address, std::optional<u64> to_callee) {
  const Place place = input_.task.user_place(address);
  const auto to_caller = tools_.store.with_file(place.image, [&](FileRules& file) {
    return file.hidden_caller(place.offset, to_callee, registers_.pc - address);
  });
  if (!to_caller) return StackEnd::NoRule;
  if (run_.end == chain_.size() + 1) ++run_.end;
  chain_.push_back(address + *to_caller);
  return std::nullopt;
}

StackWalk::Ending StackWalk::step_out_of_callback(const UnwindRule& rule) {
  if (lost_to_copy_ || !registers_.has(convention_.sp)) return step_over_switch();
  const bool has_switched =
      !registers_.has(convention_.fp) || fp() != sp() + rule.layout.cfa_offset + rule.layout.fp_offset;
  if (!has_switched) return step_by_layout(rule.layout, true);
  could_stay_on_own_stack_ = true;
  if (callbacks_ == Callbacks::ThroughForeignCode) return step_over_switch();
  const Ending ending = step_by_layout(rule.layout, false);
  registers_.forget(convention_.fp);
  kernel_agrees_ = false;
  expects_planted_ = true;
  return ending;
}

// The frame pointer is that of the growing function's caller, so the kernel's walk lacks both. The frame just left has
// the caller's sp and address side by side, and they are known by giving that frame pointer. Where the function cannot
// be named so, the runtime's work stands alone.
StackWalk::Ending StackWalk::step_out_of_growth() {
  constexpr u64 kReach = 1024;
  if (!is_return_ || is_handed_over_) return StackEnd::Root;
  if (lost_to_copy_ && beyond_copy() == StackEnd::CopyTooShort) return StackEnd::CopyTooShort;
  if (lost_to_copy_ || !kernel_is_at_frame()) return StackEnd::Root;
  for (u64 depth = 16; depth <= kReach && stack_.holds(sp() - depth); depth += 8) {
    u64 caller_sp = 0;
    u64 address = 0;
    if (!stack_.read(sp() - depth, caller_sp) || !stack_.read(sp() - depth + 8, address)) break;
    if (fp() - caller_sp > kLargestFrame) continue;
    const UnwindRule& caller = tools_.cache.find(address, true);
    if (caller.call != UnwindRule::Call::Direct || !caller.has_frame_record ||
        caller_sp + caller.layout.cfa_offset + caller.layout.fp_offset != fp()) {
      continue;
    }
    chain_.push_back(address + caller.call_displacement + 1);
    registers_.pc = address;
    registers_.set(convention_.sp, caller_sp);
    on_other_stack_ = true;
    return std::nullopt;
  }
  return StackEnd::Root;
}

StackWalk::Ending StackWalk::step_by_libunwind() {
  if (lost_to_copy_) return beyond_copy();
  needs_all_registers_ = !all_registers_ && is_return_;
  if (needs_all_registers_) return StackEnd::NoRule;
  const u64 instruction = registers_.pc - is_return_;
  const Place place = input_.task.user_place(instruction);
  const auto frame = tools_.store.with_file(place.image, [&](FileRules& file) { return file.describe(place.offset); });
  if (!frame || !tools_.libunwind.leave_frame(*frame, instruction, registers_, stack_)) return missing_register();
  return std::nullopt;
}

StackWalk::Ending StackWalk::step_out_of_signal() {
  if (lost_to_copy_ || !registers_.has(convention_.sp)) return missing_register();
  // The address after the trampoline's system call may be the next function's first. A context starts with flags.
  if (u64 word = 0;
      !is_return_ && !convention_.has_link_register && stack_.read(sp(), word) && could_be_return_address(word)) {
    return step_by_layout(frameless_layout(convention_), false);
  }
  // On aarch64 the kernel adds a frame record of its own, which holds the interrupted x29 and x30.
  const bool has_own_record = convention_.has_link_register && kernel_is_at_frame();
  const auto interrupted = read_signal_context(convention_, sp(), stack_);
  if (!interrupted) return beyond_copy();
  on_other_stack_ = interrupted->values[convention_.sp] - sp() > kLargestRecord;
  registers_ = *interrupted;
  was_interrupted_ = true;
  if (has_own_record) {
    kernel_fp_ = fp();
    ++kernel_index_;
  }
  return std::nullopt;
}

// A recording from elsewhere may lack the vdso, where aarch64's trampoline is. The kernel's frame record gives it away.
bool StackWalk::is_unseen_signal_return() {
  if (!convention_.has_link_register || !registers_.has(convention_.sp) || !registers_.has(convention_.fp))
    return false;
  const Place place = input_.task.user_place(registers_.pc);
  if (tools_.store.image(place.image).kind != Image::Kind::Vdso) return false;
  StackCopy stack = stack_;
  const auto context = read_signal_context(convention_, sp(), stack);
  u64 saved_fp = 0;
  u64 saved_link = 0;
  if (!context || !stack.read(fp(), saved_fp) || !stack.read(fp() + 8, saved_link)) return false;
  if (saved_fp != context->values[convention_.fp] || saved_link != context->values[convention_.return_column]) {
    return false;
  }
  stack_ = stack;
  return true;
}

// Empty if no runtime knows the code.
std::optional<StackWalk::Ending> StackWalk::step_by_runtime(const UnwindRule& rule) {
  if (tools_.runtimes.empty() || lost_to_copy_ || rule.lacks_file) return std::nullopt;
  const bool kernel_is_here = kernel_is_at_frame();
  const u64 used_before = stack_.used();
  const GeneratedFrame frame{registers_, stack_, is_return_, is_return_ ? chain_[chain_.size() - 2] : 0,
                             input_.time_ns};
  for (RuntimeProcess* runtime : tools_.runtimes) {
    if (rule.call != UnwindRule::Call::Unseen && !runtime->steps_over(registers_.pc)) continue;
    if (!runtime->step_over_generated(frame)) continue;
    registers_.pc &= convention_.address_mask;
    if (kernel_is_here && fp() != kernel_fp_) pass_frame_record(used_before);
    return std::make_optional<Ending>();
  }
  if (frame.is_dead_end) return missing_register();
  return std::nullopt;
}

// The danger is a function that leaves the frame pointer alone: the record there is then some caller's, and looks
// perfectly good. `rule` is a copy, as other rules are looked up here.
StackWalk::Ending StackWalk::step_without_table(UnwindRule rule) {
  const StackEnd failure = rule.lacks_file ? StackEnd::NoFile : StackEnd::NoRule;
  if_no_return_ = failure;
  if (lost_to_copy_) return rule.evidence == Evidence::None ? beyond_copy() : step_by_kernel_walk();
  if (!is_return_ && rule.evidence != Evidence::Prologue) {
    if (const auto ending = step_out_of_leaf(rule, failure)) return *ending;
  }
  const u64 record = fp();
  if (!registers_.has(convention_.fp)) return stack_.missed() ? beyond_copy() : failure;
  if (record % 8 != 0 || record - sp() > kLargestFrame) return failure;

  // With nothing known of the code, the proof that no frame is skipped is that no return address lies in between.
  for (u64 address = sp(), word = 0; rule.evidence == Evidence::None && address < record; address += 8) {
    if (!stack_.read(address, word)) return beyond_copy();
    if (could_be_return_address(word)) return failure;
  }

  const bool kernel_is_here = kernel_is_at_frame();
  const u64 used_before = stack_.used();
  constexpr FrameLayout kRecord{.return_offset = -8, .fp_offset = -16};
  if (!leave_frame(convention_, kRecord, record + 16, false, registers_, stack_)) {
    return kernel_is_here ? step_by_kernel_walk() : beyond_copy();
  }
  // On aarch64 the record may be anywhere in its frame.
  if (convention_.has_link_register) registers_.forget(convention_.sp);
  if (kernel_is_here) pass_frame_record(used_before);
  return std::nullopt;
}

// Interrupted code may have no frame yet, or none any more. Empty if it has one, as far as can be told.
std::optional<StackWalk::Ending> StackWalk::step_out_of_leaf(const UnwindRule& rule, StackEnd failure) {
  u64 candidate = registers_.values[convention_.return_column] & convention_.address_mask;
  if (convention_.has_link_register ? !registers_.has(convention_.return_column) : !stack_.read(sp(), candidate)) {
    return stack_.missed() ? beyond_copy() : failure;
  }
  const UnwindRule caller = tools_.cache.find(candidate, true);
  const bool is_generated = rule.call == UnwindRule::Call::Unseen && !rule.lacks_file;
  u64 word = 0;
  if (!caller.can_be_returned_to()) {
    const bool has_only_pushed_fp = !convention_.has_link_register && candidate == fp() && fp() != sp() &&
                                    stack_.read(sp() + 8, word) && could_be_return_address(word);
    if (has_only_pushed_fp) return step_by_layout(frameless_layout(convention_, 8), false);
    if (is_generated) remember_frame();
    return std::nullopt;
  }
  const u64 since_callee = registers_.pc - (candidate + caller.call_displacement);
  if (rule.frameless_bytes == UnwindRule::kWholeFunction ||
      (caller.call == UnwindRule::Call::Direct && since_callee <= rule.frameless_bytes)) {
    return step_by_layout(frameless_layout(convention_), false);
  }
  if (convention_.has_link_register) {
    // Once there is a frame, the link register is a copy of what it holds, or is left from a call of the function's
    // own.
    if (stack_.read(fp() + 8, word) && (word & convention_.address_mask) == candidate) return std::nullopt;
    const Place place = input_.task.user_place(candidate);
    if (is_generated && place.image == input_.task.user_place(registers_.pc).image) return std::nullopt;
  }
  if (is_generated && is_in_remembered_frame()) return std::nullopt;
  // It is the caller, or else stale.
  return failure;
}

// A link register keeps its value once the frame is made, so there a sample shows nothing about later ones.
void StackWalk::remember_frame() {
  if (convention_.has_link_register || !registers_.has(convention_.fp)) return;
  StackCopy stack = stack_;  // this walk does not need the words
  if (const auto shape = read_frame_shape(sp(), fp(), stack)) {
    tools_.seen_frames.learn(input_.task.user_place(registers_.pc), *shape);
  }
}

bool StackWalk::is_in_remembered_frame() {
  const auto shape = read_frame_shape(sp(), fp(), stack_);
  return shape && tools_.seen_frames.has(input_.task.user_place(registers_.pc), *shape);
}

bool StackWalk::could_be_return_address(u64 word) {
  return tools_.cache.find(word & convention_.address_mask, true).can_be_returned_to();
}

bool StackWalk::kernel_is_at_frame() const {
  return kernel_agrees_ && kernel_index_ < input_.kernel_walk.size() && registers_.has(convention_.fp) &&
         fp() == kernel_fp_;
}

// After a step through the record that the kernel read next.
void StackWalk::pass_frame_record(u64 used_before) {
  kernel_agrees_ = registers_.has(convention_.fp) &&
                   (input_.kernel_walk[kernel_index_++] & convention_.address_mask) == registers_.pc;
  kernel_fp_ = fp();
  if (!kernel_agrees_) return;
  if (run_.end != chain_.size()) run_.bytes_before = used_before;
  run_.end = chain_.size() + 1;
}

// From the first such step on, no register is known, and every frame must have a record.
StackWalk::Ending StackWalk::step_by_kernel_walk() {
  if (kernel_index_ >= input_.kernel_walk.size()) return beyond_copy();
  registers_.pc = input_.kernel_walk[kernel_index_++] & convention_.address_mask;
  registers_.known = 0;
  lost_to_copy_ = true;
  if (run_.end != chain_.size()) run_.bytes_before = stack_.used();
  run_.end = chain_.size() + 1;
  return std::nullopt;
}

void StackWalk::note_gap(u64 cfa) {
  const u64 first = input_.registers.values[convention_.sp];
  const u64 copied = input_.stack.size();
  if (on_other_stack_ || copied == 0 || cfa - first <= copied || cfa - first > input_.stack_room) return;
  gap_ = {first + copied, static_cast<u32>(cfa - first - copied)};
}

// NoStack where a larger copy would do no better. The kernel's stops early at a page that is not there.
StackEnd StackWalk::beyond_copy() const {
  const bool stopped_early = input_.stack.size() < input_.stack_room && stack_.missed().value_or(0) < input_.stack_room;
  return input_.stack.empty() || stopped_early || on_other_stack_ ? StackEnd::NoStack : StackEnd::CopyTooShort;
}

}  // namespace

Unwound walk_stack(WalkTools& tools, const WalkInput& input, std::vector<u64>& chain) {
  const size_t start = chain.size();
  bool all_registers = false;
  Callbacks callbacks = Callbacks::ThroughForeignCode;
  while (true) {
    StackWalk walk(tools, input, chain, all_registers, callbacks);
    const Unwound unwound = walk.run();
    if (unwound.end == StackEnd::Root) return unwound;
    if (walk.needs_all_registers() && !all_registers) {
      all_registers = true;
    } else if (walk.could_stay_on_own_stack() && callbacks != Callbacks::OnOwnStack) {
      callbacks = Callbacks::OnOwnStack;
    } else {
      return unwound;
    }
    chain.resize(start);
  }
}

}  // namespace prof
