// What one instruction does to the flow of control, and to the registers and stack slots that a frame is made of.
#pragma once

#include "unwind/registers.h"

namespace prof {

struct InstructionStep {
  enum class Flow : u8 {
    Stop,  // a trap, or no instruction that is known
    Next,
    Padding,
    Branch,  // to the target, or on
    Jump,
    Call,
    Return,
    // These two have a target if they read their destination from a fixed address, which is then that address.
    IndirectJump,
    IndirectCall,
  };
  // Registers go by DWARF number.
  struct Move {
    enum class Kind : u8 {
      Set,    // reg = base + offset
      Load,   // reg = *(base + offset)
      Store,  // *(base + offset) = reg
      // These take the register whose number is `offset`.
      Add,
      Subtract,
    };
    Kind kind;
    u8 reg;
    u8 base;
    i32 offset;
  };
  static constexpr u8 kNoRegister = Registers::kCount;  // holds an unknown value
  static constexpr u8 kZero = kNoRegister + 1;

  void add(Move::Kind kind, u8 reg, u8 base, i32 offset) { moves[move_count++] = {kind, reg, base, offset}; }
  void overwrite(u8 reg) { add(Move::Kind::Set, reg, kNoRegister, 0); }

  Flow flow = Flow::Stop;
  u8 size = 0;  // 0 if there is no such instruction
  u8 move_count = 0;
  std::array<Move, 3> moves{};
  u64 target = 0;
};

// Of the instruction that `code` starts with. Every write to sp is reported. Vector and rare instructions that write
// another register may not be: a function saves a register before it uses it so, and that is seen.
InstructionStep x86_64_step(std::string_view code, u64 address);
InstructionStep aarch64_step(std::string_view code, u64 address);

}  // namespace prof
