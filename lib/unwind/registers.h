// What each architecture does with a thread's registers.
#pragma once

#include "unwind/unwinder.h"

namespace prof {

inline constexpr size_t kMostCalleeSaved = 10;

struct CallingConvention {
  Architecture architecture;
  u16 elf_machine;
  u8 register_count;
  u8 sp;
  u8 fp;
  u8 return_column;  // the link register, where there is one
  bool has_link_register;
  u64 address_mask;                  // clears a pointer authentication code
  std::span<const u8> callee_saved;  // other than sp and fp
  // The DWARF number of each bit of sample_regs_user, and of each word of the context that a signal saves.
  std::span<const u8> sampled;
  std::span<const u8> signal_context;
  u32 signal_context_offset;  // from sp in the trampoline that a handler returns to
};

const CallingConvention& convention_of(Architecture architecture);

// Empty without pc and sp.
std::optional<Registers> read_registers(const CallingConvention& convention, u64 mask, Words values);

// The registers of the code that a signal interrupted, given sp in the trampoline.
std::optional<Registers> read_signal_context(const CallingConvention& convention, u64 sp, StackCopy& stack);

}  // namespace prof
