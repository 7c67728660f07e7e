#include "agent/backlog.h"

#include "base/units.h"
#include "records/sideband.h"

namespace prof {
namespace {

constexpr size_t kLargestBacklog = size_t{32} << 20;
// While the disk hangs, the process model must not grow for good. It keeps a little more than samples may wait.
constexpr u64 kLongestBacklogNs = 100 * kNsPerSecond;
constexpr u64 kLongestPastNs = 120 * kNsPerSecond;
constexpr u64 kDroppedGrainNs = 100 * kNsPerMs;
// NTP slews both clocks alike, so only a step or a suspend parts them.
constexpr u64 kLeastClockJumpNs = 10 * kNsPerMs;

u64 read_wall_ahead_ns() {
  for (;;) {
    const u64 before_ns = monotonic_ns();
    const u64 wall_ns = clock_ns(CLOCK_REALTIME);
    // Or the thread was preempted between the readings.
    if (monotonic_ns() - before_ns < kLeastClockJumpNs / 10) return wall_ns - before_ns;
  }
}

u64 monotonic_ago_ns(u64 span_ns) { return std::max(monotonic_ns(), span_ns) - span_ns; }

}  // namespace

void encode_loss(const RecordedEvent& event, u64 count, u64 time_ns, Buffer& out) {
  const SampleId id{.pid = 0, .tid = 0, .time_ns = time_ns, .id = event.ids.empty() ? 0 : event.ids[0], .cpu = 0};
  if (count != 0) encode_sideband(event.attr, LostRecord{id.id, count}, id, out);
}

Backlog::Backlog(const EventTable& events) : events_(events), wall_ahead_ns_(read_wall_ahead_ns()) {}

void Backlog::add(Bytes records) {
  const std::lock_guard lock(mutex_);
  if (records_.size() + records.size() <= kLargestBacklog) return Encoder(records_).bytes(records);
  for (const Record record : Records(records)) drop(record, events_.sample_id(record).time_ns);
}

void Backlog::drop(Record record, u64 time_ns) {
  u64& count = dropped_[time_ns - time_ns % kDroppedGrainNs];
  if (record.type() == PERF_RECORD_SAMPLE) ++count;
  if (record.type() != PERF_RECORD_LOST) return;
  if (const std::optional<Sideband> lost = parse_sideband(record)) count += std::get<LostRecord>(*lost).count;
}

void Backlog::warn(const Notice& notice) {
  const std::lock_guard lock(mutex_);
  notices_.emplace_back(monotonic_ns(), notice);
}

void Backlog::finish_round() {
  const u64 ahead_ns = read_wall_ahead_ns();
  const std::lock_guard lock(mutex_);
  const u64 now_ns = monotonic_ns();
  const u64 known_ns = jumps_.empty() ? wall_ahead_ns_ : jumps_.back().wall_ahead_ns;
  if (std::min(ahead_ns - known_ns, known_ns - ahead_ns) >= kLeastClockJumpNs) jumps_.push_back({now_ns, ahead_ns});
  settled_ns_ = std::exchange(round_ends_ns_[0], std::exchange(round_ends_ns_[1], now_ns));
  if (settled_ns_ >= awaited_ns_ || !jumps_.empty()) settled_.notify_one();
}

void Backlog::close(u64 end_ns) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(closed_, true)) return;
  settled_ns_ = std::max(end_ns, settled_ns_ + 1);
  settled_.notify_one();
}

u64 Backlog::needs_past_since_ns() const { return std::max(released_ns_.load(), monotonic_ago_ns(kLongestPastNs)); }

u64 Backlog::wall_ahead_ns() const {
  const std::lock_guard lock(mutex_);
  return wall_ahead_ns_;
}

Backlog::Portion Backlog::take(u64 due_ns, u64 interval_end_ns) {
  std::unique_lock lock(mutex_);
  const auto end_ns = [&] { return jumps_.empty() ? interval_end_ns : std::min(interval_end_ns, jumps_[0].time_ns); };
  awaited_ns_ = std::min(due_ns, interval_end_ns);
  settled_.wait(lock, [&] { return closed_ || settled_ns_ >= std::min(due_ns, end_ns()); });

  Portion portion{.until_ns = std::min(settled_ns_, end_ns())};
  portion.is_last = closed_ && portion.until_ns == settled_ns_;
  portion.ends_interval = portion.is_last || portion.until_ns == end_ns();
  if (!jumps_.empty() && jumps_[0].time_ns == portion.until_ns) {
    wall_ahead_ns_ = jumps_[0].wall_ahead_ns;
    jumps_.pop_front();
  }
  const u64 before_ns = portion.is_last ? ~u64{0} : portion.until_ns;
  move_records(before_ns, portion.records);
  for (; !notices_.empty() && notices_[0].first < before_ns; notices_.pop_front())
    portion.notices.push_back(std::move(notices_[0].second));
  return portion;
}

void Backlog::move_records(u64 before_ns, Buffer& out) {
  const u64 oldest_ns = monotonic_ago_ns(kLongestBacklogNs);
  Buffer later;
  for (const Record record : Records(records_)) {
    const u64 time_ns = events_.sample_id(record).time_ns;
    if (record.type() == PERF_RECORD_SAMPLE && time_ns < oldest_ns) {
      drop(record, time_ns);
    } else {
      Encoder(time_ns < before_ns ? out : later).bytes(record.bytes());
    }
  }
  records_ = std::move(later);
  for (auto at = dropped_.begin(); at != dropped_.end() && at->first < before_ns; at = dropped_.erase(at))
    encode_loss(events_[0], at->second, at->first, out);
}

}  // namespace prof
