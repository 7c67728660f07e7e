#include "events/ring.h"

#include <algorithm>

#include "records/record.h"

namespace prof {

std::array<Bytes, 2> Ring::peek() const {
  if (data_.empty()) return {};
  // Acquire, to see the records that the kernel wrote before it moved the head (see perf_output_put_handle).
  const u64 head = __atomic_load_n(&control_->data_head, __ATOMIC_ACQUIRE);
  const u64 tail = control_->data_tail;
  const size_t held = std::min<u64>(head - tail, data_.size());
  const size_t start = tail & (data_.size() - 1);
  const size_t before_wrap = std::min(held, data_.size() - start);
  return {data_.subspan(start, before_wrap), data_.first(held - before_wrap)};
}

void Ring::consume(size_t size) {
  // Release, so that the kernel cannot reuse these bytes before they have been read.
  __atomic_store_n(&control_->data_tail, control_->data_tail + size, __ATOMIC_RELEASE);
}

Bytes Ring::record_at(u64 position, Buffer& spare) const {
  const Bytes rest = data_.subspan(position & (data_.size() - 1));
  if (rest.size() < kRecordHeaderSize) return {};
  const size_t size = std::min(Record::claimed_size(rest), data_.size());
  if (size <= rest.size()) return rest.first(size);
  spare.assign(rest.begin(), rest.end());
  spare.insert(spare.end(), data_.data(), data_.data() + (size - rest.size()));
  return spare;
}

bool Ring::drain_into(Buffer& out) {
  const auto [first, second] = peek();
  const size_t held = first.size() + second.size();
  const size_t room = out.capacity() - out.size();
  size_t taken = held <= room ? held : 0;
  while (taken < held) {
    // Records are 8-aligned, so a header never straddles the pieces.
    const size_t size =
        Record::claimed_size(taken < first.size() ? first.subspan(taken) : second.subspan(taken - first.size()));
    if (size < kRecordHeaderSize || taken + size > room) break;
    taken += size;
  }
  if (taken == 0) return held == 0;
  const size_t from_first = std::min(taken, first.size());
  out.insert(out.end(), first.data(), first.data() + from_first);
  out.insert(out.end(), second.data(), second.data() + (taken - from_first));
  consume(taken);
  return taken == held;
}

}  // namespace prof
