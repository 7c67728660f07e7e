// A thread's registers and the copy of its stack, and what each architecture does with them.
#pragma once

#include <array>

#include "unwind/unwinder.h"

namespace prof {

// By DWARF number.
struct Registers {
  static constexpr unsigned kCount = 32;

  u64 pc = 0;
  std::array<u64, kCount> values{};
  u32 known = 0;

  bool has(unsigned number) const { return known >> number & 1; }
  void set(unsigned number, u64 value) {
    values[number] = value;
    known |= u32{1} << number;
  }
  void forget(unsigned number) { known &= ~(u32{1} << number); }
};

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

class StackCopy {
 public:
  StackCopy(u64 start, Bytes bytes) : start_(start), bytes_(bytes) {}

  bool holds(u64 address) const { return bytes_.size() >= 8 && address - start_ <= bytes_.size() - 8; }
  [[nodiscard]] bool read(u64 address, u64& word) {
    const u64 offset = address - start_;
    if (!holds(address)) [[unlikely]] {
      missed_ = offset;
      return false;
    }
    word = load<u64>(bytes_.data() + offset);
    used_ = std::max(used_, offset + 8);
    return true;
  }

  // The bytes up to the last one that was read.
  u64 used() const { return used_; }
  // The offset of the latest word that could not be read.
  std::optional<u64> missed() const { return missed_; }

 private:
  u64 start_;
  Bytes bytes_;
  u64 used_ = 0;
  std::optional<u64> missed_;
};

// The registers of the code that a signal interrupted, given sp in the trampoline.
std::optional<Registers> read_signal_context(const CallingConvention& convention, u64 sp, StackCopy& stack);

}  // namespace prof
