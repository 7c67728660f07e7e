// Serves reads that lie close together with one system call.
#pragma once

#include <memory>
#include <vector>

#include "base/units.h"
#include "runtimes/target_memory.h"

namespace prof::hotspot {

// One thread at a time may use it.
class PagedMemory final : public TargetMemory {
 public:
  explicit PagedMemory(const TargetMemory& memory) : memory_(memory) {}

  using TargetMemory::read;
  bool read(u64 address, std::span<u8> into) const override;

  const TargetMemory& direct() const { return memory_; }
  void forget() { since_ns_ = std::max(monotonic_ns(), since_ns_ + 1); }
  // From now on, nothing is served that was read before `time_ns`, or more than a moment before `now_ns`.
  void renew(u64 time_ns, u64 now_ns);
  // All that is served was read after this.
  u64 since_ns() const { return since_ns_; }

 private:
  // Memory that another CPU has used is slow to copy, so whole pages of the system would cost more than they save.
  static constexpr size_t kPageBytes = 1024;
  struct Page {
    u64 start = 1;  // which no page has
    u64 since_ns = 0;
    std::array<u8, kPageBytes> bytes;
  };

  const TargetMemory& memory_;
  mutable std::vector<Page> pages_{61};
  u64 since_ns_ = 0;
};

}  // namespace prof::hotspot
