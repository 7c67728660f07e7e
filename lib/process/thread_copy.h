// What a sample holds of a thread: its registers, and a copy of the top of its stack.
#pragma once

#include <array>
#include <optional>

#include "base/cursor.h"

namespace prof {

enum class Architecture { X86_64, Aarch64 };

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

}  // namespace prof
