#include "unwind/instruction_step.h"

namespace prof {
namespace {

constexpr u8 kArmSp = 31;

u8 register_at(u32 word, unsigned shift) { return word >> shift & 31; }
// In most places, 31 is the register that reads as zero.
u8 general_at(u32 word, unsigned shift) {
  return register_at(word, shift) == kArmSp ? InstructionStep::kNoRegister : register_at(word, shift);
}
i32 signed_bits(u32 word, unsigned shift, unsigned count) {
  return static_cast<i32>(word << (32 - shift - count)) >> (32 - count);
}

// False unless it is an instruction of that group.
bool read_control(u32 word, u64 address, InstructionStep& step) {
  using Flow = InstructionStep::Flow;
  const auto go = [&](Flow flow, i32 words) {
    step.flow = flow;
    step.target = address + i64{words} * 4;
  };
  if ((word & 0x7c000000) == 0x14000000) {
    go(word >> 31 ? Flow::Call : Flow::Jump, signed_bits(word, 0, 26));
  } else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) {  // b.cond, cbz
    go(Flow::Branch, signed_bits(word, 5, 19));
  } else if ((word & 0x7e000000) == 0x36000000) {  // tbz
    go(Flow::Branch, signed_bits(word, 5, 14));
  } else if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff) {
    step.flow = Flow::Return;
  } else if ((word & 0xfe000000) == 0xd6000000) {
    const u32 operation = word >> 21 & 7;
    step.flow = operation == 0 ? Flow::IndirectJump : operation == 1 ? Flow::IndirectCall : Flow::Stop;
  } else if (word >> 16 == 0 || (word >> 24 == 0xd4 && word != 0xd4000001)) {  // udf, and traps other than svc
    step.flow = Flow::Stop;
  } else if (word == 0xd503201f) {
    step.flow = Flow::Padding;
  } else {
    return false;
  }
  return true;
}

void read_transfer(u32 word, InstructionStep& step) {
  using Kind = InstructionStep::Move::Kind;
  const u8 base = register_at(word, 5);
  const bool is_vector = word >> 26 & 1;
  const bool is_pair = (word & 0x38000000) == 0x28000000;
  const bool is_unscaled = (word & 0x3b200000) == 0x38000000;
  if (!is_pair && !is_unscaled && (word & 0x3b000000) != 0x39000000) {
    if (!is_vector && (word >> 22 & 1)) step.overwrite(general_at(word, 0));
    return;
  }
  const u32 size = word >> 30;
  const u32 indexing = is_pair ? word >> 23 & 3 : is_unscaled ? word >> 10 & 3 : 0;  // 1 is after, and 3 before
  const i32 offset = is_pair       ? signed_bits(word, 15, 7) * (4 << (is_vector ? size : size / 2))
                     : is_unscaled ? signed_bits(word, 12, 9)
                                   : static_cast<i32>((word >> 10 & 0xfff) << size);
  const bool loads = word >> 22 & (is_pair ? 1 : 3);
  const bool is_word = is_pair ? size == 2 : size == 3 && !(word >> 23 & 1);
  for (int index = 0; !is_vector && index <= is_pair; ++index) {
    const u8 reg = general_at(word, index * 10);
    if (is_word) {
      step.add(loads ? Kind::Load : Kind::Store, reg, base, (indexing == 1 ? 0 : offset) + index * 8);
    } else if (loads) {
      step.overwrite(reg);
    }
  }
  if (indexing & 1) step.add(Kind::Set, base, base, offset);
}

void read_arithmetic(u32 word, InstructionStep& step) {
  using Kind = InstructionStep::Move::Kind;
  const bool subtracts = word >> 30 & 1;
  const bool sets_flags = word >> 29 & 1;
  const u8 result = register_at(word, 0);
  const bool is_extended = (word & 0x1f200000) == 0x0b200000;
  if ((word & 0xbf800000) == 0x91000000) {  // add and sub of a number
    const auto amount = static_cast<i32>((word >> 10 & 0xfff) << (word >> 22 & 1) * 12);
    step.add(Kind::Set, result, register_at(word, 5), subtracts ? -amount : amount);
  } else if ((word & 0xbfe0fc00) == 0x8b206000) {  // and of a register, as large frames take
    step.add(subtracts ? Kind::Subtract : Kind::Add, result, register_at(word, 5), general_at(word, 16));
  } else if ((word & 0x7fe00000) == 0x52800000) {  // movz
    step.add(Kind::Set, general_at(word, 0), InstructionStep::kZero, static_cast<i32>(word >> 5 & 0xffff));
  } else if ((word & 0xffe0ffe0) == 0xaa0003e0) {  // mov
    step.add(Kind::Set, general_at(word, 0), general_at(word, 16), 0);
  } else if (is_extended && sets_flags && register_at(word, 5) == kArmSp) {
    step.overwrite(kArmSp);                        // cmp with sp ends a loop that probes a large frame
  } else if ((word & 0x1fe00000) != 0x1a400000) {  // ccmp has no result
    const bool is_logical = (word & 0x1f800000) == 0x12000000 && (word >> 29 & 3) != 3;
    step.overwrite(is_logical || (is_extended && !sets_flags) ? result : general_at(word, 0));
  }
}

}  // namespace

InstructionStep aarch64_step(std::string_view code, u64 address) {
  if (code.size() < 4 || address % 4 != 0) return {};
  const u32 word = load<u32>(as_bytes(code).data());
  InstructionStep step{.flow = InstructionStep::Flow::Next, .size = 4};
  if (read_control(word, address, step)) return step;
  if ((word & 0x0a000000) == 0x08000000) {
    read_transfer(word, step);
  } else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
    read_arithmetic(word, step);
  } else if ((word & 0xffa0f800) == 0x04205000) {  // addvl and addpl, whose amount depends on the CPU
    step.overwrite(register_at(word, 0));
  }
  return step;
}

}  // namespace prof
