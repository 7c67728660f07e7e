#include "unwind/frame_state.h"

#include <algorithm>
#include <utility>

namespace prof {
namespace {

bool fits_saved_word(i64 offset) { return offset % 8 == 0 && std::in_range<std::int16_t>(offset / 8); }

}  // namespace

FrameState::Value FrameState::Value::plus(i64 amount) const {
  constexpr i64 kFurthest = 1 << 29;  // sums and differences then fit
  const i64 sum = offset + amount;
  return is_known() && std::abs(sum) < kFurthest ? Value{base, is_loaded, address, static_cast<i32>(sum)} : Value();
}

std::optional<i64> FrameState::Value::minus(Value other) const {
  if (!is_known() || base != other.base || is_loaded != other.is_loaded || address != other.address)
    return std::nullopt;
  return offset - other.offset;
}

FrameState::FrameState(const CallingConvention& convention)
    : convention_(&convention), preserved_(u32{1} << convention.fp) {
  for (const u8 number : convention.callee_saved) preserved_ |= u32{1} << number;
  for (u8 number = 0; number < convention.register_count; ++number) registers_[number].base = number;
  registers_[InstructionStep::kZero].base = InstructionStep::kZero;
}

FrameState::Value FrameState::read(Value address) const {
  for (const auto& [where, value] : slots_) {
    if (where == address) return value;
  }
  return address.base < Registers::kCount && !address.is_loaded ? Value{address.base, true, address.offset} : Value();
}

// Most stores are of a function's own data, which does not overwrite what it has saved.
void FrameState::write(Value address, Value value, bool is_needed) {
  constexpr size_t kMostSlots = 64;
  if (!address.is_known()) return;
  for (auto& [where, old] : slots_) {
    if (where != address) continue;
    old = value;
    return;
  }
  if (is_needed && slots_.size() < kMostSlots) slots_.emplace_back(address, value);
}

FrameState::Value FrameState::result_of(const InstructionStep::Move& move) const {
  using Kind = InstructionStep::Move::Kind;
  const Value base = registers_[move.base];
  if (move.kind == Kind::Set) return base.plus(move.offset);
  if (move.kind == Kind::Load) return read(base.plus(move.offset));
  const auto amount = registers_[move.offset].minus(Value{InstructionStep::kZero});
  return amount ? base.plus(move.kind == Kind::Add ? *amount : -*amount) : Value();
}

void FrameState::apply(const InstructionStep& step) {
  using Kind = InstructionStep::Move::Kind;
  const u8 sp = convention_->sp;
  const bool is_push_or_pop = !convention_->has_link_register && step.move_count > 1;
  for (const InstructionStep::Move& move : std::span(step.moves).first(step.move_count)) {
    if (move.kind == Kind::Store) {
      const Value value = registers_[move.reg];
      // After a tail call, what was restored is saved again.
      const bool may_be_callers =
          is_preserved(move.reg) && (value == Value{move.reg} || (value.is_loaded && value.offset == 0));
      has_pushed_argument_ |= is_push_or_pop && !(is_preserved(move.reg) && value == Value{move.reg});
      if (move.base == sp || move.base == convention_->fp) {
        write(registers_[move.base].plus(move.offset), value,
              is_push_or_pop || may_be_callers || move.reg == convention_->return_column);
      }
    } else if (move.reg != InstructionStep::kNoRegister) {
      const Value old = std::exchange(registers_[move.reg], result_of(move));
      // On aarch64, arguments are never pushed, so sp rises only at the end.
      if (move.reg == sp)
        has_just_restored_ =
            convention_->has_link_register && move.base == sp && registers_[sp].minus(old).value_or(0) > 0;
      has_just_restored_ |= move.kind == Kind::Load && is_push_or_pop && is_preserved(move.reg);
    }
  }
  // After alloca or realignment, sp gets a base of its own, so that what is pushed there can be found again.
  if (!registers_[sp].is_known() && next_base_ != 0) registers_[sp].base = next_base_++;
}

bool FrameState::has_saved_return() const {
  const auto holds_it = [&](const auto& slot) { return slot.second == Value{convention_->return_column}; };
  return !convention_->has_link_register || std::any_of(slots_.begin(), slots_.end(), holds_it);
}

void FrameState::pass_call() {
  for (u8 number = 0; number < convention_->register_count; ++number) {
    if (number != convention_->sp && !is_preserved(number)) registers_[number] = {};
  }
  has_just_restored_ = false;
  has_pushed_argument_ = false;
}

std::optional<FrameLayout> FrameState::layout_since_entry() const {
  FrameLayout layout = frameless_layout(*convention_);
  const Value frame = Value{convention_->sp}.plus(layout.cfa_offset);
  const auto saved_at = [&](u8 number) -> std::optional<i64> {
    for (const auto& [where, value] : slots_) {
      if (value == Value{number} && where.minus(frame)) return where.minus(frame);
    }
    return registers_[number] == Value{number} ? std::optional<i64>(0) : std::nullopt;
  };
  const auto fp_offset = saved_at(convention_->fp);
  const auto from_fp = frame.minus(registers_[convention_->fp]);
  const auto from_sp = frame.minus(sp());
  const bool uses_fp = from_fp && fp_offset && *from_fp == -*fp_offset;
  // The return address itself may have been popped, as in vfork.
  if (!fp_offset || (!uses_fp && from_sp.value_or(-1) < layout.cfa_offset)) return std::nullopt;
  const auto return_offset =
      convention_->has_link_register ? saved_at(convention_->return_column) : layout.return_offset;
  if (!return_offset) return std::nullopt;
  layout.return_offset = static_cast<i32>(*return_offset);
  layout.cfa_register = uses_fp ? convention_->fp : convention_->sp;
  layout.cfa_offset = static_cast<i32>(uses_fp ? *from_fp : *from_sp);
  layout.fp_offset = static_cast<i32>(*fp_offset);
  for (size_t index = 0; index < convention_->callee_saved.size(); ++index) {
    const i64 offset = saved_at(convention_->callee_saved[index]).value_or(0);
    if (fits_saved_word(offset)) layout.saved_words[index] = static_cast<std::int16_t>(offset / 8);
  }
  return layout;
}

std::optional<FrameLayout> FrameState::first_layout(const FrameLayout& now) const {
  const u8 fp = convention_->fp;
  const Value frame = cfa(now);
  const auto callers = [&](u8 number, i64 offset) {
    return offset != 0 ? read(frame.plus(offset)) : registers_[number];
  };
  const auto saved_at = [&](u8 number, i64 offset) -> std::optional<i64> {
    const Value value = callers(number, offset);
    if (value == Value{number}) return 0;
    if (!value.is_loaded || value.offset != 0) return std::nullopt;
    return Value{value.base, false, 0, value.address}.minus(frame);
  };

  FrameLayout layout = frameless_layout(*convention_);
  layout.cfa_register = frame.base;
  const bool is_usual = !frame.is_loaded && (frame.base == convention_->sp || frame.base == fp);
  if (!is_usual && convention_->has_link_register) return std::nullopt;
  if (frame.is_loaded) {
    if (frame.base != fp || frame.offset != 0 || callers(fp, now.fp_offset) != Value{fp, true}) return std::nullopt;
    layout.cfa_is_stored = true;
    layout.cfa_offset = frame.address;
    return layout;
  }
  // Any other register holds the CFA itself, while a frame is being realigned, or else is the way to another stack.
  if (!is_usual && (frame.base >= Registers::kCount || frame.offset != 0)) return std::nullopt;
  const auto fp_offset = saved_at(fp, now.fp_offset);
  const auto return_offset = saved_at(convention_->return_column, now.return_offset);
  if (!fp_offset || !return_offset || (!convention_->has_link_register && *return_offset != layout.return_offset)) {
    return std::nullopt;
  }
  layout.return_offset = static_cast<i32>(*return_offset);
  layout.cfa_offset = frame.offset;
  layout.fp_offset = static_cast<i32>(*fp_offset);
  for (size_t index = 0; index < convention_->callee_saved.size(); ++index) {
    const i64 offset = saved_at(convention_->callee_saved[index], now.saved_words[index] * 8).value_or(0);
    if (fits_saved_word(offset)) layout.saved_words[index] = static_cast<std::int16_t>(offset / 8);
  }
  return layout;
}

}  // namespace prof
