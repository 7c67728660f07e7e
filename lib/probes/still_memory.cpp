#include "probes/still_memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <bit>

namespace prof {

bool read_thread_memory(u32 tid, u64 address, std::span<u8> into) {
  const iovec local{into.data(), into.size()};
  const iovec remote{std::bit_cast<void*>(address), into.size()};
  return ::process_vm_readv(static_cast<pid_t>(tid), &local, 1, &remote, 1, 0) == std::ssize(into);
}

void StillMemory::begin(u32 tid) {
  size_t wanted = 0;
  for (size_t index = 0; index < count_ && tid == tid_; ++index) {
    if (is_used_[index]) starts_[wanted++] = starts_[index];
  }
  tid_ = tid;
  count_ = 0;
  is_used_.fill(false);
  if (wanted == 0) return;

  // The kernel looks up each range by itself, so neighbours are joined.
  std::sort(starts_.begin(), starts_.begin() + wanted);
  std::array<iovec, kBlocks> remote;
  size_t ranges = 0;
  for (size_t index = 0; index < wanted; ++index) {
    if (index == 0 || starts_[index] != starts_[index - 1] + kBlockSize)
      remote[ranges++] = {std::bit_cast<void*>(starts_[index]), 0};
    remote[ranges - 1].iov_len += kBlockSize;
  }
  // It stops at the first block that has been unmapped.
  const iovec local{blocks_.data(), wanted * kBlockSize};
  const ssize_t size = ::process_vm_readv(static_cast<pid_t>(tid), &local, 1, remote.data(), ranges, 0);
  count_ = static_cast<size_t>(std::max<ssize_t>(size, 0)) / kBlockSize;
}

const u8* StillMemory::block_at(u64 start) const {
  auto index = static_cast<size_t>(std::find(starts_.begin(), starts_.begin() + count_, start) - starts_.begin());
  if (index == count_) {
    // When all are taken, the last serves for the rest.
    index = count_ = std::min(count_, kBlocks - 1);
    if (!read_thread_memory(tid_, start, {&blocks_[index * kBlockSize], kBlockSize})) return nullptr;
    starts_[count_++] = start;
  }
  is_used_[index] = true;
  return &blocks_[index * kBlockSize];
}

bool StillMemory::read(u64 address, std::span<u8> into) const {
  if (into.size() > kBlockSize) return read_thread_memory(tid_, address, into);
  // A walk follows null pointers, and nothing is mapped there.
  if (address < 4096) return false;
  while (!into.empty()) {
    const u64 offset = address % kBlockSize;
    const u8* const block = block_at(address - offset);
    if (block == nullptr) return false;
    const size_t size = std::min(into.size(), kBlockSize - offset);
    std::copy_n(block + offset, size, into.data());
    into = into.subspan(size);
    address += size;
  }
  return true;
}

}  // namespace prof
