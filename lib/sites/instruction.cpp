#include "sites/instruction.h"

#include <algorithm>

namespace prof::sites {
namespace {

bool is_one_of(u8 byte, std::string_view bytes) {
  return bytes.find(static_cast<char>(byte)) != std::string_view::npos;
}

// Input, output, interrupts and the loading of a segment register.
bool is_system_opcode(u8 opcode) {
  return is_one_of(opcode, "\x6c\x6d\x6e\x6f\x8e\xca\xcb\xcd\xcf\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xf1\xfa\xfb");
}

}  // namespace

std::optional<Instruction> Instruction::decode(bool is_x86, Bytes code, u64 address) {
  Instruction made;
  made.address = address;
  made.is_x86_ = is_x86;
  made.step = (is_x86 ? x86_64_step : aarch64_step)(as_text(code), address);
  if (made.step.size == 0) return std::nullopt;
  std::copy_n(code.begin(), made.step.size, made.bytes_.begin());
  if (!is_x86) return made;
  while (made.opcode(0) >> 4 == 4 || is_one_of(made.opcode(0), "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3"))
    ++made.prefixes_;
  // The decoder gives these a wrong length: AMD's XOP and SSE4a, and a move with a short address.
  const u8 first = made.opcode(0);
  if ((first == 0x8f && (made.opcode(1) & 0x38) != 0) || (first == 0x0f && made.opcode(1) == 0x78) ||
      (first >> 2 == 0xa0 >> 2 && made.has_prefix("\x67"))) {
    return std::nullopt;
  }
  return made;
}

bool Instruction::has_prefix(std::string_view any) const {
  return std::any_of(bytes_.begin(), bytes_.begin() + prefixes_, [&](u8 byte) { return is_one_of(byte, any); });
}

bool Instruction::is_filler() const {
  return step.flow == Flow::Padding || (is_x86_ ? opcode(0) == 0xcc : word() == 0);
}

bool Instruction::looks_like_data() const {
  return is_x86_ && (is_system_opcode(opcode(0)) || (opcode(0) == opcode(1) && (opcode(0) == 0 || opcode(0) == 0xff)));
}

bool Instruction::can_be_probed() const {
  if (step.flow == Flow::Stop) return false;
  if (!is_x86_) {
    const u32 code = word();
    const bool is_exclusive = (code & 0x3f000000) == 0x08000000;
    const bool is_authenticated_branch = (code & 0xfe000800) == 0xd6000800;
    // The kernel takes hints that only mark a landing place or sign the return address, and no other system code.
    const bool is_plain_hint = code == 0xd503201f || (code & 0xffffff3f) == 0xd503241f || (code & ~0x40U) == 0xd503233f;
    return !is_exclusive && !is_authenticated_branch && (code >> 25 != 0xd4 >> 1 || is_plain_hint);
  }
  // Many kernels take the opcode of a VEX or EVEX instruction for a one-byte opcode, and so may run it as a jump.
  if (is_one_of(opcode(0), "\xc4\xc5\x62") || is_system_opcode(opcode(0)) || is_system_call()) return false;
  return !has_prefix("\x26\x2e\x36\x3e\xf0") && (step.flow == Flow::Next || !has_prefix("\x66"));
}

bool Instruction::is_emulated() const {
  const bool is_push = opcode(0) >> 3 == 0x50 >> 3 && (prefixes_ == 0 || (prefixes_ == 1 && rex() == 0x41));
  return is_x86_ && (is_push || step.flow == Flow::Branch || step.flow == Flow::Jump);
}

bool Instruction::writes(u8 reg) const {
  return std::any_of(step.moves.begin(), step.moves.begin() + step.move_count, [&](const InstructionStep::Move& move) {
    return move.reg == reg && move.kind != MoveKind::Store;
  });
}

bool Instruction::writes_stack_pointer() const { return writes(stack_pointer()); }

bool Instruction::replaces_stack_pointer() const {
  const u8 frame_pointer = is_x86_ ? 6 : 29;
  return std::any_of(step.moves.begin(), step.moves.begin() + step.move_count, [&](const InstructionStep::Move& move) {
    const bool is_offset = move.kind == MoveKind::Set && (move.base == stack_pointer() || move.base == frame_pointer);
    return move.reg == stack_pointer() && move.kind != MoveKind::Store && !is_offset;
  });
}

// In fixed x86-64 code, any number that ends an instruction may be an address.
std::optional<u64> Instruction::reference(bool is_fixed) const {
  if (step.flow != Flow::Next) return std::nullopt;
  if (!is_x86_) {
    const bool loads_literal = (word() & 0x3b000000) == 0x18000000;
    return loads_literal ? std::optional(address + i64{static_cast<i32>(word() << 8) >> 13} * 4) : std::nullopt;
  }
  const u8 first = opcode(0);
  const bool has_two_escapes = first == 0x0f && (opcode(1) == 0x38 || opcode(1) == 0x3a);
  const int modrm = first == 0x62                      ? 5
                    : first == 0xc4                    ? 4
                    : first == 0xc5 || has_two_escapes ? 3
                    : first == 0x0f                    ? 2
                                                       : 1;
  const bool has_long_number = first >> 3 == 0xb8 >> 3 || first >> 2 == 0xa0 >> 2;
  if (!has_long_number && step.size >= prefixes_ + modrm + 5 && (opcode(modrm) & 0xc7) == 5)
    return end() + i64{load<i32>(&bytes_[prefixes_ + modrm + 1])};
  if (is_fixed && step.size > prefixes_ + 4) return load<u32>(&bytes_[step.size - 4]);
  return std::nullopt;
}

std::optional<u8> Instruction::jump_register() const {
  constexpr u8 kDwarfNumbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
  if (!is_x86_) return static_cast<u8>(word() >> 5 & 31);
  if (opcode(1) >> 6 != 3) return std::nullopt;
  return rex() & 1 ? static_cast<u8>(8 + (opcode(1) & 7)) : kDwarfNumbers[opcode(1) & 7];
}

bool Instruction::is_sum() const {
  if (!is_x86_) return (word() & 0xff000000) == 0x8b000000;
  const bool adds_registers = (opcode(0) == 0x01 || opcode(0) == 0x03) && opcode(1) >> 6 == 3;
  return (rex() & 8) != 0 && (adds_registers || (opcode(0) == 0x8d && (opcode(1) & 0xc7) == 4));
}

bool Instruction::is_untracked() const { return is_x86_ && has_prefix("\x3e"); }

std::optional<u64> Instruction::indexed_table() const {
  if (!is_x86_ || (opcode(1) & 0xc7) != 4 || (opcode(2) & 0xc7) != 0xc5) return std::nullopt;
  return load<u32>(&bytes_[prefixes_ + 3]);
}

std::optional<u32> Instruction::number_put_in_eax() const {
  return is_x86_ && bytes_[0] == 0xb8 ? std::optional(load<u32>(&bytes_[1])) : std::nullopt;
}

}  // namespace prof::sites
