#include "flight/history.h"

namespace prof {
namespace {

class HistoryStage : public RecordConsumer {
 public:
  HistoryStage(History& history, bool side_band) : history_(history), side_band_(side_band) {}

  Status consume(Bytes records) override {
    if (!side_band_) history_.add(records);
    for (const Record record : Records(side_band_ ? records : Bytes())) {
      if (record.type() == PERF_RECORD_LOST) history_.add(record.bytes());
    }
    return {};
  }
  Status flush() override { return {}; }

 private:
  History& history_;
  bool side_band_;
};

}  // namespace

History::History(const EventTable& events, u64 bytes)
    : events_(events),
      memory_(std::max<u64>(bytes / kChunkSize, 2) * kChunkSize),
      chunks_(memory_.size() / kChunkSize) {}

void History::add(Bytes records) {
  const std::lock_guard lock(mutex_);
  for (const Record record : Records(records)) {
    if (dropped_ || chunks_[filling_].used + record.size() > kChunkSize) {
      const size_t next = (filling_ + 1) % chunks_.size();
      if (held_since_ns_ && chunks_since_hold_ >= chunks_.size() / 2 && chunks_[next].used != 0 &&
          chunks_[next].newest_ns >= *held_since_ns_) {
        widen(dropped_, events_.sample_id(record).time_ns);
        continue;
      }
      filling_ = next;
      ++chunks_since_hold_;
      overwritten_ns_ = std::max(overwritten_ns_, std::exchange(chunks_[filling_], {}).newest_ns);
    }
    Chunk& chunk = chunks_[filling_];
    std::memcpy(&memory_[filling_ * kChunkSize + chunk.used], record.bytes().data(), record.size());
    chunk.used += record.size();
    chunk.newest_ns = std::max(chunk.newest_ns, events_.sample_id(record).time_ns);
  }
}

void History::hold(u64 since_ns) {
  const std::lock_guard lock(mutex_);
  held_since_ns_ = since_ns;
  chunks_since_hold_ = 0;
}

void History::release() {
  const std::lock_guard lock(mutex_);
  held_since_ns_.reset();
  if (dropped_) overwritten_ns_ = std::max(overwritten_ns_, dropped_->last_ns);
  dropped_.reset();
}

std::optional<u64> History::dropped_from_ns() const {
  const std::lock_guard lock(mutex_);
  return dropped_ ? std::optional(dropped_->first_ns) : std::nullopt;
}

u64 History::copy(TimeRange times, Buffer& out) const {
  const std::lock_guard lock(mutex_);
  // Older records may survive for some CPUs and not for others, which would skew the start.
  if (overwritten_ns_ != 0) times.first_ns = std::max(times.first_ns, overwritten_ns_ + 1);
  out.clear();
  for (size_t age = 1; age <= chunks_.size(); ++age) {
    const size_t index = (filling_ + age) % chunks_.size();
    for (const Record record : Records(Bytes(memory_).subspan(index * kChunkSize, chunks_[index].used))) {
      const u64 time_ns = events_.sample_id(record).time_ns;
      if (times.contains(time_ns) || (record.type() == PERF_RECORD_LOST && time_ns > times.last_ns))
        Encoder(out).bytes(record.bytes());
    }
  }
  return overwritten_ns_;
}

std::unique_ptr<RecordConsumer> make_history_stage(History& history, bool side_band) {
  return std::make_unique<HistoryStage>(history, side_band);
}

}  // namespace prof
