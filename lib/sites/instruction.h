// A decoded instruction, and what the kernel's uprobes make of it (arch/x86/kernel/uprobes.c and
// arch/arm64/kernel/probes/decode-insn.c).
#pragma once

#include "unwind/instruction_step.h"

namespace prof::sites {

using Flow = InstructionStep::Flow;
using MoveKind = InstructionStep::Move::Kind;

class Instruction {
 public:
  // Of the instruction that `code` starts with. Empty unless its length is certain.
  static std::optional<Instruction> decode(bool is_x86, Bytes code, u64 address);

  u64 end() const { return address + step.size; }
  bool is_call() const { return step.flow == Flow::Call || step.flow == Flow::IndirectCall; }
  bool is_filler() const;
  // Whether no compiler would emit it for a program, so that it is more likely data.
  bool looks_like_data() const;
  bool can_be_probed() const;
  // Whether the kernel carries out a push or a branch itself. Other instructions cost a second trap.
  bool is_emulated() const;

  bool writes_stack_pointer() const;
  // To something other than an offset from itself or the frame pointer.
  bool replaces_stack_pointer() const;
  bool writes(u8 reg) const;
  // The address that it may read or take, if it has one built in. `is_fixed` is for code that is never relocated.
  std::optional<u64> reference(bool is_fixed) const;

  // These describe the parts of a jump through a table.
  std::optional<u8> jump_register() const;
  bool is_sum() const;
  bool is_untracked() const;
  std::optional<u64> indexed_table() const;

  // For x86-64.
  bool is_system_call() const { return is_x86_ && opcode(0) == 0x0f && opcode(1) == 0x05; }
  std::optional<u32> number_put_in_eax() const;
  // For aarch64.
  u32 word() const { return load<u32>(bytes_.data()); }

  u64 address = 0;
  InstructionStep step;

 private:
  u8 opcode(size_t index) const { return bytes_[prefixes_ + index]; }
  bool has_prefix(std::string_view any) const;
  u8 rex() const { return prefixes_ > 0 && bytes_[prefixes_ - 1] >> 4 == 4 ? bytes_[prefixes_ - 1] : 0; }
  u8 stack_pointer() const { return is_x86_ ? 7 : 31; }

  std::array<u8, 24> bytes_{};  // zeros follow the instruction
  u8 prefixes_ = 0;
  bool is_x86_ = false;
};

}  // namespace prof::sites
