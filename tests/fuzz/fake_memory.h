// A target's memory, for the fuzzers of runtimes.
#pragma once

#include <algorithm>
#include <memory>

#include "runtimes/target_memory.h"

namespace prof {

// Between two addresses every page holds the same bytes, so that most pointers lead somewhere.
class FakeMemory final : public TargetMemory {
 public:
  static constexpr u64 kPageBytes = 0x1000;

  // `bytes` must outlive it, and may change.
  FakeMemory(Bytes bytes, u64 start, u64 end) : bytes_(bytes), start_(start), end_(end) {}

  bool read(u64 address, std::span<u8> into) const override {
    const u64 offset = address % kPageBytes;
    if (address < start_ || address >= end_ || offset + into.size() > bytes_.size()) return false;
    std::ranges::copy(bytes_.subspan(offset, into.size()), into.begin());
    return true;
  }

 private:
  Bytes bytes_;
  u64 start_, end_;
};

}  // namespace prof
