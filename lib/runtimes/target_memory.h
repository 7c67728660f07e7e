// The memory of a running program, which is only ever read. Nothing in it is trusted, and it changes meanwhile.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "base/result.h"
#include "host/roots.h"

namespace prof {

// Any thread may read it. Tests and fuzzers give decoders a memory of their own.
class TargetMemory {
 public:
  virtual ~TargetMemory() = default;

  // False unless all of it could be read.
  virtual bool read(u64 address, std::span<u8> into) const = 0;

  template <typename Plain>
  std::optional<Plain> read(u64 address) const {
    Plain value{};
    return read(address, {reinterpret_cast<u8*>(&value), sizeof value}) ? std::optional(value) : std::nullopt;
  }
};

class UnreadableMemory final : public TargetMemory {
 public:
  bool read(u64 /*address*/, std::span<u8> /*into*/) const override { return false; }
};

// That of the program which the process is running now. After an exec or the exit every read fails, so a reused pid
// never passes for it.
Result<std::unique_ptr<TargetMemory>> open_target_memory(const Roots& roots, u32 pid);

}  // namespace prof
