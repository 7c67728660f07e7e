#include "events/aux_ring.h"

#include <algorithm>

namespace prof {
namespace {

// Enough to hold timestamps, so that another lap of the same loop does not look the same.
constexpr size_t kRememberedTraceBytes = size_t{64} << 10;
// Fewer could match by chance.
constexpr size_t kFewestTellingBytes = 16;

void append_circular(Bytes area, u64 position, size_t size, Buffer& out) {
  const size_t start = position & (area.size() - 1);
  const size_t before_wrap = std::min(size, area.size() - start);
  out.insert(out.end(), area.data() + start, area.data() + start + before_wrap);
  out.insert(out.end(), area.data(), area.data() + (size - before_wrap));
}

}  // namespace

// Acquire, to see the bytes that were written before the head moved (see perf_aux_output_end).
u64 AuxStream::head() const { return __atomic_load_n(&control_->aux_head, __ATOMIC_ACQUIRE); }

void AuxStream::drain_to(u64 end, Buffer& out) {
  if (end <= tail()) return;
  const size_t size = std::min<u64>(end - tail(), area_.size());
  append_circular(area_, end - size, size, out);
  // Release, so that the kernel cannot reuse these bytes before they have been read.
  __atomic_store_n(&control_->aux_tail, end, __ATOMIC_RELEASE);
}

// Had the trace grown by only `fresh` bytes, the rest of the area would be as it was: zeros, at first.
bool AuxSnapshots::was_lapped(size_t fresh) const {
  const size_t untouched = area_.size() - fresh;
  if (end_ + fresh < area_.size()) {
    const Bytes unused = area_.subspan(end_ + fresh);
    if (std::any_of(unused.begin(), unused.end(), [](u8 byte) { return byte != 0; })) return true;
  }
  const size_t compared = std::min(untouched, last_bytes_.size());
  if (compared < std::min(kFewestTellingBytes, last_bytes_.size())) return true;
  Buffer now;
  append_circular(area_, end_ - compared, compared, now);
  return !std::equal(now.rbegin(), now.rend(), last_bytes_.rbegin());
}

u64 AuxSnapshots::take(Buffer& out) {
  const u64 head = __atomic_load_n(&control_->aux_head, __ATOMIC_ACQUIRE);
  size_t size = (head - end_) & (area_.size() - 1);
  const bool lapped = was_lapped(size);
  // Two laps, so that there is a gap even when the head is where it was.
  end_ += size + (lapped ? 2 * area_.size() : 0);
  if (lapped) size = area_.size();
  out.clear();
  append_circular(area_, end_ - size, size, out);

  const size_t remembered = std::min<u64>({kRememberedTraceBytes, area_.size(), end_});
  last_bytes_.clear();
  append_circular(area_, end_ - remembered, remembered, last_bytes_);
  return end_ - size;
}

}  // namespace prof
