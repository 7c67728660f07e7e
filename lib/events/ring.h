// The reader's side of the kernel's ring buffer protocol, over any memory, so that a test can play the kernel.
#pragma once

#include <array>

#include "records/abi.h"

namespace prof {

// One thread at a time reads a ring.
class Ring {
 public:
  // `data` is a power of two in size.
  Ring(perf_event_mmap_page& control, Bytes data) : control_(&control), data_(data) {}

  // The records not yet consumed, in two pieces where they wrap. A record may straddle the two.
  std::array<Bytes, 2> peek() const;
  // Lets the kernel reuse the first `size` bytes of them.
  void consume(size_t size);
  // Appends whole records to `out` while they fit in its capacity, and consumes them. Never allocates.
  // True when the ring has been emptied of what it held on entry.
  bool drain_into(Buffer& out);

  // For a second reader, which consumes nothing and so must make sure itself that the kernel has not come round again.
  // Positions count bytes from the ring's beginning.
  u64 head() const { return __atomic_load_n(&control_->data_head, __ATOMIC_ACQUIRE); }
  // The bytes that the record there claims. They are copied to `spare` if they wrap.
  Bytes record_at(u64 position, Buffer& spare) const;

  size_t size() const { return data_.size(); }
  const perf_event_mmap_page& control() const { return *control_; }

 private:
  perf_event_mmap_page* control_;
  Bytes data_;
};

}  // namespace prof
