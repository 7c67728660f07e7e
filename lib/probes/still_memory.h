// The memory of a thread that stands still, read with few system calls, as the thread waits for each.
#pragma once

#include <array>
#include <memory>

#include "runtimes/target_memory.h"

namespace prof {

// It takes no descriptor, and is quicker than procfs. The id is that of a thread which has just been sampled.
bool read_thread_memory(u32 tid, u64 address, std::span<u8> into);

// It keeps blocks, as frames lie close together. One thread uses it.
class StillMemory final : public TargetMemory {
 public:
  // Starts a reading. A stack changes little between samples, so one call fetches afresh all the blocks that the last
  // reading of the same thread used.
  void begin(u32 tid);
  using TargetMemory::read;
  bool read(u64 address, std::span<u8> into) const override;

 private:
  static constexpr size_t kBlockSize = 1024;
  static constexpr size_t kBlocks = 128;

  const u8* block_at(u64 start) const;

  u32 tid_ = 0;
  mutable size_t count_ = 0;
  mutable std::array<u64, kBlocks> starts_{};
  mutable std::array<bool, kBlocks> is_used_{};
  mutable std::array<u8, kBlocks * kBlockSize> blocks_{};
};

}  // namespace prof
