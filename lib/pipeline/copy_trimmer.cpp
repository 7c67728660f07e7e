#include "pipeline/copy_trimmer.h"

#include <utility>

namespace prof {
namespace {

// The kernel uses this bit of `misc` in no sample. A trimmed one has it, and ends with its former room.
constexpr u16 kTrimmed = 1 << 12;
constexpr size_t kLeastWorthTrimming = 256;

bool append_trimmed(const EventTable& events, Record record, Buffer& out) {
  const std::optional<size_t> event = record.type() == PERF_RECORD_SAMPLE ? events.find(record) : std::nullopt;
  Sample sample;
  if (!event || !parse_sample(events[*event].attr, record, sample)) return false;
  const u64 filled = round_up(std::max<u64>(sample.user_stack.size(), 1), 8);
  if (sample.user_stack_room < filled + kLeastWorthTrimming) return false;

  const Bytes whole = record.bytes();
  const auto copy_offset = static_cast<size_t>(sample.user_stack.data() - whole.data());
  const size_t start = out.size();
  Encoder encoder(out);
  encoder.bytes(whole.first(copy_offset + filled));
  encoder.bytes(whole.subspan(copy_offset + sample.user_stack_room));
  encoder.u64(sample.user_stack_room);
  store(&out[start + copy_offset - sizeof filled], filled);
  store(&out[start], perf_event_header{PERF_RECORD_SAMPLE, static_cast<u16>(record.misc() | kTrimmed),
                                       static_cast<u16>(out.size() - start)});
  return true;
}

}  // namespace

bool drain_trimmed(Ring& ring, const EventTable& events, Buffer& out) {
  auto [rest, wrapped] = ring.peek();
  size_t taken = 0;
  while (!rest.empty()) {
    const size_t size = Record::claimed_size(rest);
    if (size < kRecordHeaderSize || size > rest.size() + wrapped.size() || size > out.capacity() - out.size()) break;
    const size_t before_wrap = std::min(size, rest.size());
    if (before_wrap < size || !append_trimmed(events, Record(rest.first(size)), out)) {
      Encoder(out).bytes(rest.first(before_wrap));
      Encoder(out).bytes(wrapped.first(size - before_wrap));
    }
    taken += size;
    rest = size < rest.size() ? rest.subspan(size) : std::exchange(wrapped, {}).subspan(size - before_wrap);
  }
  ring.consume(taken);
  return rest.empty();
}

void restore_trimmed(Record record, Sample& sample) {
  if (!(sample.misc & kTrimmed)) return;
  sample.misc = static_cast<u16>(sample.misc & ~kTrimmed);
  sample.user_stack_room = load<u64>(record.bytes().last(sizeof(u64)).data());
}

}  // namespace prof
