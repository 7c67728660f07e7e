// What the registers and the stack hold after some instructions, in terms of what the registers held before them.
#pragma once

#include "unwind/instruction_step.h"
#include "unwind/rule.h"

namespace prof {

class FrameState {
 public:
  // A register's first value, plus an offset; or the word that was at such an address, plus an offset.
  struct Value {
    u8 base = InstructionStep::kNoRegister;
    bool is_loaded = false;
    i32 address = 0;  // from the base, of a loaded word
    i32 offset = 0;

    bool is_known() const { return base != InstructionStep::kNoRegister; }
    Value plus(i64 amount) const;
    std::optional<i64> minus(Value other) const;
    bool operator==(const Value&) const = default;
  };

  explicit FrameState(const CallingConvention& convention);

  Value sp() const { return registers_[convention_->sp]; }
  // Whether the latest change to sp is one that only an epilogue makes.
  bool has_just_restored() const { return has_just_restored_; }
  // Whether something other than a caller's register has been pushed since the latest call.
  bool has_pushed_argument() const { return has_pushed_argument_; }
  // Whether the return address would outlast a call.
  bool has_saved_return() const;
  void apply(const InstructionStep& step);
  void pass_call();
  void pass_branch() { has_just_restored_ = false; }

  // Of a state that began at a function's entry: the layout where it is now.
  std::optional<FrameLayout> layout_since_entry() const;
  // Given the layout where the state is now: the CFA, and the layout where the state began.
  Value cfa(const FrameLayout& now) const { return registers_[now.cfa_register].plus(now.cfa_offset); }
  std::optional<FrameLayout> first_layout(const FrameLayout& now) const;

 private:
  Value result_of(const InstructionStep::Move& move) const;
  Value read(Value address) const;
  void write(Value address, Value value, bool is_needed);
  bool is_preserved(u8 number) const { return number < Registers::kCount && (preserved_ >> number & 1); }

  const CallingConvention* convention_;
  u32 preserved_;  // across calls
  std::array<Value, InstructionStep::kZero + 1> registers_;
  std::vector<std::pair<Value, Value>> slots_;  // addresses, and what was written there
  u8 next_base_ = InstructionStep::kZero + 1;
  bool has_just_restored_ = false;
  bool has_pushed_argument_ = false;
};

}  // namespace prof
