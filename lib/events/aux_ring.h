// The reader's side of the kernel's AUX area protocol, over any memory, so that a test can play the kernel.
#pragma once

#include "records/abi.h"

namespace prof {

// A writable area: the kernel stops the trace sooner than overwrite what has not been read.
class AuxStream {
 public:
  // `area` is a power of two in size.
  AuxStream(perf_event_mmap_page& control, Bytes area) : control_(&control), area_(area) {}

  // Positions count from the start of the trace.
  u64 head() const;
  u64 tail() const { return control_->aux_tail; }
  // Appends the bytes from the tail to `end`, which the kernel has written, and lets it reuse their room.
  void drain_to(u64 end, Buffer& out);

  size_t size() const { return area_.size(); }

 private:
  perf_event_mmap_page* control_;
  Bytes area_;
};

// A read-only area, which the trace goes round and round. The kernel says only where in it the trace has got to.
class AuxSnapshots {
 public:
  AuxSnapshots(const perf_event_mmap_page& control, Bytes area) : control_(&control), area_(area) {}

  // With the event stopped. Replaces `out` with what no earlier call gave, oldest first, and gives its position. That
  // follows on from the last call's bytes unless some were overwritten in between; how many is not known.
  u64 take(Buffer& out);

 private:
  bool was_lapped(size_t fresh) const;

  const perf_event_mmap_page* control_;
  Bytes area_;
  u64 end_ = 0;
  Buffer last_bytes_;  // those that led up to `end_`
};

}  // namespace prof
