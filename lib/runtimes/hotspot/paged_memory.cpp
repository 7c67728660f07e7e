#include "runtimes/hotspot/paged_memory.h"

#include <algorithm>

namespace prof::hotspot {

bool PagedMemory::read(u64 address, std::span<u8> into) const {
  if (into.size() > kPageBytes) return memory_.read(address, into);
  while (!into.empty()) {
    const u64 offset = address % kPageBytes, start = address - offset;
    Page& page = pages_[start / kPageBytes % pages_.size()];
    if (page.start != start || page.since_ns != since_ns_) {
      page.start = 1;
      if (!memory_.read(start, page.bytes)) return false;
      page.start = start;
      page.since_ns = since_ns_;
    }
    const size_t size = std::min<size_t>(into.size(), kPageBytes - offset);
    std::copy_n(page.bytes.begin() + offset, size, into.begin());
    into = into.subspan(size);
    address += size;
  }
  return true;
}

// Pages of very different ages could make one structure out of two.
void PagedMemory::renew(u64 time_ns, u64 now_ns) {
  if (time_ns > since_ns_ || now_ns > since_ns_ + 2 * kNsPerMs) since_ns_ = now_ns;
}

}  // namespace prof::hotspot
