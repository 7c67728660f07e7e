// What waits between the lanes and the thread that writes the intervals. No lane ever waits for that thread: what it
// cannot take in time is counted as lost.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "base/result.h"
#include "records/event_table.h"

namespace prof {

// A LOST record of `event`.
void encode_loss(const RecordedEvent& event, u64 count, u64 time_ns, Buffer& out);

// Any thread may use it. Times are on the monotonic clock.
class Backlog {
 public:
  // All that is left from before `until_ns`.
  struct Portion {
    u64 until_ns = 0;
    Buffer records;
    std::vector<Notice> notices;
    bool ends_interval = false;
    bool is_last = false;
  };

  // `events` must outlive it.
  explicit Backlog(const EventTable& events);

  void add(Bytes records);
  void warn(const Notice& notice);
  // As RecordingSink's. It also looks whether the wall clock has jumped, which ends an interval.
  void finish_round();
  // Nothing more will be added.
  void close(u64 end_ns);
  u64 needs_past_since_ns() const;

  // Waits until everything before `due_ns`, or before the interval's end, has come. The process model keeps what the
  // portion needs until release().
  Portion take(u64 due_ns, u64 interval_end_ns);
  void release(u64 until_ns) { released_ns_ = until_ns; }
  // How far the wall clock is ahead, where the last portion ended.
  u64 wall_ahead_ns() const;

 private:
  struct Jump {
    u64 time_ns = 0;
    u64 wall_ahead_ns = 0;
  };

  void drop(Record record, u64 time_ns);
  void move_records(u64 before_ns, Buffer& out);

  const EventTable& events_;
  std::atomic<u64> released_ns_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable settled_;
  Buffer records_;
  std::map<u64, u64> dropped_;  // samples, by time
  std::deque<std::pair<u64, Notice>> notices_;
  std::deque<Jump> jumps_;
  u64 wall_ahead_ns_;
  std::array<u64, 2> round_ends_ns_{};
  u64 settled_ns_ = 0;  // every record before this has come
  u64 awaited_ns_ = 0;
  bool closed_ = false;
};

}  // namespace prof
