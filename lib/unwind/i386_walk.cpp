#include "unwind/i386_walk.h"

#include <dwarf.h>

namespace prof {
namespace {

class I386Walk {
 public:
  I386Walk(I386Tables& tables, const WalkInput& input, std::vector<u64>& chain)
      : tables_(tables), input_(input), chain_(chain) {
    constexpr u8 kWideNumbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    for (u8 number = 0; number < kI386Pc; ++number) {
      const u8 wide = kWideNumbers[number];
      if (input.registers.has(wide)) registers_[number] = static_cast<u32>(input.registers.values[wide]);
    }
    registers_[kI386Pc] = static_cast<u32>(input.registers.pc);
    start_ = registers_[kI386Sp].value_or(0);
    if (!input.kernel_walk.empty() && input.kernel_walk[0] == input.registers.pc) kernel_fp_ = registers_[kI386Fp];
  }

  Unwound run() {
    const StackEnd end = walk();
    const bool lacks_only_copy = end == StackEnd::CopyTooShort || end == StackEnd::NoStack;
    const bool is_whole = lacks_only_copy && tables_.is_start_up(place_of(chain_.back(), is_return_));
    return {is_whole ? StackEnd::Root : end, missed_ ? kMoreThanCopied : used_};
  }

 private:
  using Kind = I386Rule::Kind;
  using Word = std::optional<u32>;
  using Ending = std::optional<StackEnd>;
  static constexpr size_t kMostFrames = 4096;
  static constexpr u32 kLargestFrameSize = 16 << 20;

  Place place_of(u64 address, bool is_return) const { return input_.task.user_place(address - is_return); }
  const I386Rule& rule_at(u64 address, bool is_return) {
    return tables_.rule_at(place_of(address, is_return), is_return);
  }

  StackEnd walk() {
    chain_.push_back(*registers_[kI386Pc]);
    for (const I386Rule* rule = &rule_at(chain_.back(), false); chain_.size() < kMostFrames;) {
      if (rule->kind == Kind::Root) return StackEnd::Root;
      if (rule->kind == Kind::NotCode) return StackEnd::NoCode;
      const bool by_table = rule->kind == Kind::Table;
      // main realigns its frame, and without a table its caller's stack pointer cannot be had.
      if (!by_table && tables_.is_start_up(place_of(chain_.back(), is_return_))) return StackEnd::Root;
      const bool is_frame_known = rule->has_frame_record || (by_table && (rule->cfa[0].number2 > 4));
      const bool is_return = !rule->is_signal;
      const StackEnd failure = by_table                     ? StackEnd::NoCode
                               : rule->kind == Kind::NoFile ? StackEnd::NoFile
                                                            : StackEnd::NoRule;
      if (const Ending ending = by_table ? step_by_table(*rule) : step_by_frame_record(*rule, failure)) return *ending;

      const u32 pc = *registers_[kI386Pc];
      rule = &rule_at(pc, is_return);
      if (is_return && !rule->can_be_returned_to && is_frame_known && was_never_called(pc)) return StackEnd::Root;
      if (is_return ? !rule->can_be_returned_to : rule->kind == Kind::NotCode) return failure;
      is_return_ = is_return;
      if (!is_return || rule->is_signal) chain_.push_back(static_cast<u64>(PERF_CONTEXT_USER));
      chain_.push_back(pc);
    }
    return StackEnd::TooDeep;
  }

  Ending step_by_table(const I386Rule& rule) {
    const bool kernel_is_here = rule.has_frame_record && kernel_is_at_frame();
    const Word cfa = evaluate(rule.cfa, std::nullopt);
    std::array<Word, kI386Pc + 1> caller;
    for (u8 number = 0; cfa && number <= kI386Pc; ++number) {
      const I386Rule::Expression& saved = rule.saved[number];
      constexpr u8 kFirstCalleeSaved = 3;
      if (saved.empty()) {
        if (number >= kFirstCalleeSaved) caller[number] = registers_[number];
        continue;
      }
      const Word found = evaluate(saved, cfa);
      const bool is_value = saved.back().atom == DW_OP_stack_value || saved.back().atom == DW_OP_regx;
      // An epilogue's table may still name the slot of a register that has been popped.
      const bool was_popped = !is_return_ && !rule.is_signal && number != kI386Pc && found &&
                              *found - registers_[kI386Sp].value_or(0) >= *cfa - registers_[kI386Sp].value_or(0);
      caller[number] = is_value ? found : was_popped ? registers_[number] : read(found);
    }
    if (!caller[kI386Pc]) return kernel_is_here ? step_by_kernel_walk() : missed_ ? beyond_copy() : StackEnd::NoRule;
    if (!rule.is_signal) {
      if (*cfa <= registers_[kI386Sp].value_or(0)) return StackEnd::NoCode;
      caller[kI386Sp] = cfa;
    }
    registers_ = caller;
    if (kernel_is_here) pass_frame_record();
    return std::nullopt;
  }

  // A fiber's first function returns to zero or to a trampoline, and no return address lies above it.
  bool was_never_called(u32 word) {
    constexpr u32 kBytesSearched = 1024;
    const Word sp = registers_[kI386Sp];
    if (!sp || (word != 0 && rule_at(word, false).kind == Kind::NotCode)) return false;
    for (u32 offset = 0; offset < kBytesSearched && u64{*sp - start_} + offset + 4 <= input_.stack.size();
         offset += 4) {
      if (rule_at(read(*sp + offset).value_or(0), true).can_be_returned_to) return false;
    }
    return true;
  }

  // Unless the function visibly makes a record, the proof that no frame is skipped is that no return address lies
  // between the stack pointer and the record.
  Ending step_by_frame_record(const I386Rule& rule, StackEnd failure) {
    const bool kernel_is_here = kernel_is_at_frame();
    const bool has_record = rule.has_frame_record;
    if (lost_to_copy_ && has_record && kernel_is_here) return step_by_kernel_walk();
    const Word sp = registers_[kI386Sp];
    const Word record = registers_[kI386Fp];
    if (!sp || !record) return missed_ ? beyond_copy() : failure;
    if (*record % 4 != 0 || *record - *sp > kLargestFrameSize) return failure;
    for (u32 offset = 0; !has_record && offset < *record - *sp; offset += 4) {
      const Word word = read(*sp + offset);
      if (!word) return beyond_copy();
      if (rule_at(*word, true).can_be_returned_to) return failure;
    }
    registers_ = {};
    registers_[kI386Sp] = *record + 8;
    registers_[kI386Fp] = read(record);
    registers_[kI386Pc] = read(*record + 4);
    if (!registers_[kI386Pc]) return kernel_is_here ? step_by_kernel_walk() : beyond_copy();
    if (kernel_is_here) pass_frame_record();
    return std::nullopt;
  }

  bool kernel_is_at_frame() const {
    return kernel_index_ < input_.kernel_walk.size() &&
           (lost_to_copy_ || (kernel_fp_ && kernel_fp_ == registers_[kI386Fp]));
  }

  void pass_frame_record() {
    kernel_fp_ = input_.kernel_walk[kernel_index_++] == *registers_[kI386Pc] ? registers_[kI386Fp] : std::nullopt;
  }

  Ending step_by_kernel_walk() {
    registers_ = {};
    registers_[kI386Pc] = static_cast<u32>(input_.kernel_walk[kernel_index_++]);
    lost_to_copy_ = true;
    return std::nullopt;
  }

  StackEnd beyond_copy() const {
    return input_.stack.empty() || input_.stack.size() < input_.stack_room ? StackEnd::NoStack : StackEnd::CopyTooShort;
  }

  Word read(Word address) {
    if (!address) return std::nullopt;
    const u64 offset = *address - start_;
    if (offset + 4 > input_.stack.size()) {
      missed_ = true;
      return std::nullopt;
    }
    used_ = std::max(used_, static_cast<u32>(offset + 4));
    return load<u32>(input_.stack.data() + offset);
  }

  // The operations that compilers, linkers and the vdso use. Empty for any other, or if a value is not known.
  Word evaluate(const I386Rule::Expression& expression, Word cfa) {
    std::array<u32, 8> values{};
    size_t depth = 0;
    for (const Dwarf_Op& op : expression) {
      const auto operand = static_cast<u32>(op.number);
      const auto from_register = [&](u64 number, u64 offset) -> Word {
        if (number > kI386Pc || !registers_[number]) return std::nullopt;
        return *registers_[number] + static_cast<u32>(offset);
      };
      Word result;
      if (op.atom == DW_OP_stack_value) continue;
      if (op.atom == DW_OP_call_frame_cfa) {
        result = cfa;
      } else if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) {
        result = static_cast<u32>(op.atom - DW_OP_lit0);
      } else if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) {
        result = from_register(op.atom - DW_OP_breg0, op.number);
      } else if (op.atom == DW_OP_bregx || op.atom == DW_OP_regx) {
        result = from_register(op.number, op.atom == DW_OP_bregx ? op.number2 : 0);
      } else if (depth >= 1 && op.atom == DW_OP_deref) {
        result = read(values[--depth]);
      } else if (depth >= 1 && op.atom == DW_OP_plus_uconst) {
        result = values[--depth] + operand;
      } else if (depth >= 2) {
        depth -= 2;
        result = combine(op.atom, values[depth], values[depth + 1]);
      }
      if (!result || depth == values.size()) return std::nullopt;
      values[depth++] = *result;
    }
    return depth == 0 ? Word() : values[depth - 1];
  }

  static Word combine(u8 atom, u32 left, u32 right) {
    if (atom == DW_OP_plus) return left + right;
    if (atom == DW_OP_and) return left & right;
    if (atom == DW_OP_ge) return u32{static_cast<i32>(left) >= static_cast<i32>(right)};
    if (atom == DW_OP_shl && right < 32) return left << right;
    return std::nullopt;
  }

  I386Tables& tables_;
  const WalkInput& input_;
  std::vector<u64>& chain_;
  std::array<Word, kI386Pc + 1> registers_;
  u32 start_ = 0;
  u32 used_ = 0;
  bool missed_ = false;
  bool is_return_ = false;
  bool lost_to_copy_ = false;  // only the kernel's walk is left
  // The kernel's walk read kernel_walk[kernel_index_] from the frame record at kernel_fp_.
  Word kernel_fp_;
  size_t kernel_index_ = 1;
};

}  // namespace

Unwound walk_i386_stack(I386Tables& tables, const WalkInput& input, std::vector<u64>& chain) {
  const std::lock_guard lock(tables.mutex);
  return I386Walk(tables, input, chain).run();
}

}  // namespace prof
