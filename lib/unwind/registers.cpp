#include "unwind/registers.h"

#include <elf.h>

namespace prof {
namespace {

constexpr u8 kPc = 0xfe;
constexpr u8 kUnused = 0xff;

// DWARF's order is rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15.
constexpr u8 kX86CalleeSaved[] = {3, 12, 13, 14, 15};
constexpr u8 kX86Sampled[] = {0,       3,       2,       1,       4, 5, 6,  7,  kPc, kUnused, kUnused, kUnused,
                              kUnused, kUnused, kUnused, kUnused, 8, 9, 10, 11, 12,  13,      14,      15};
constexpr u8 kX86SignalContext[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, kPc};

constexpr u8 kArmCalleeSaved[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
constexpr u8 kArmRegisters[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                                17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, kPc};

constexpr CallingConvention kX86Convention{
    .architecture = Architecture::X86_64,
    .elf_machine = EM_X86_64,
    .register_count = 16,
    .sp = 7,
    .fp = 6,
    .return_column = 16,
    .has_link_register = false,
    .address_mask = ~u64{0},
    .callee_saved = kX86CalleeSaved,
    .sampled = kX86Sampled,
    .signal_context = kX86SignalContext,
    .signal_context_offset = 40,  // of uc_mcontext
};

constexpr CallingConvention kArmConvention{
    .architecture = Architecture::Aarch64,
    .elf_machine = EM_AARCH64,
    .register_count = 32,
    .sp = 31,
    .fp = 29,
    .return_column = 30,
    .has_link_register = true,
    .address_mask = (u64{1} << 48) - 1,
    .callee_saved = kArmCalleeSaved,
    .sampled = kArmRegisters,
    .signal_context = kArmRegisters,
    .signal_context_offset = 128 + 176 + 8,  // siginfo, the fields before uc_mcontext, and fault_address
};

}  // namespace

std::optional<Architecture> find_architecture(std::string_view name) {
  if (name == "x86_64") return Architecture::X86_64;
  if (name == "aarch64" || name == "arm64") return Architecture::Aarch64;
  return std::nullopt;
}

// All the general registers, since a prologue may hold the frame's address in any of them.
u64 registers_for_unwinding(Architecture architecture) {
  const std::span<const u8> sampled = convention_of(architecture).sampled;
  u64 mask = 0;
  for (size_t bit = 0; bit < sampled.size(); ++bit) mask |= u64{sampled[bit] != kUnused} << bit;
  return mask;
}

const CallingConvention& convention_of(Architecture architecture) {
  return architecture == Architecture::X86_64 ? kX86Convention : kArmConvention;
}

std::optional<Registers> read_registers(const CallingConvention& convention, u64 mask, Words values) {
  Registers registers;
  bool has_pc = false;
  mask &= (u64{1} << convention.sampled.size()) - 1;
  for (size_t index = 0; mask != 0 && index < values.size(); mask &= mask - 1, ++index) {
    const u8 number = convention.sampled[__builtin_ctzll(mask)];
    if (number == kPc) {
      registers.pc = values[index];
      has_pc = true;
    } else if (number != kUnused) {
      registers.set(number, values[index]);
    }
  }
  if (!has_pc || !registers.has(convention.sp)) return std::nullopt;
  return registers;
}

std::optional<Registers> read_signal_context(const CallingConvention& convention, u64 sp, StackCopy& stack) {
  Registers registers;
  u64 address = sp + convention.signal_context_offset;
  for (const u8 number : convention.signal_context) {
    u64 word = 0;
    if (!stack.read(address, word)) return std::nullopt;
    address += 8;
    if (number == kPc) {
      registers.pc = word;
    } else {
      registers.set(number, word);
    }
  }
  return registers;
}

}  // namespace prof
