// Puts the side band in the order of time.
//
// A pass reads the rings one after another, so it may find a child's mapping on one CPU and miss its fork on another.
// The next pass cannot miss that. So a record has settled once a whole pass has followed one that found it, or a
// later record.
#pragma once

#include <algorithm>
#include <utility>

#include "records/event_table.h"

namespace prof {

class Settler {
 public:
  explicit Settler(const Attr& attr) : attr_(attr) {}

  void add(Bytes records) {
    for (const Record record : Records(records)) {
      const u64 time_ns = parse_sample_id(attr_, record).time_ns;
      newest_ns_ = std::max(newest_ns_, time_ns);
      waiting_.push_back({time_ns, Buffer(record.bytes().begin(), record.bytes().end())});
    }
  }

  // Every ring has been emptied once more.
  void finish_pass() { settled_ns_ = std::exchange(newest_of_last_pass_ns_, newest_ns_); }

  // Oldest first.
  Buffer take_settled() {
    std::ranges::stable_sort(waiting_, {}, &Waiting::time_ns);
    const auto end = std::ranges::upper_bound(waiting_, settled_ns_, {}, &Waiting::time_ns);
    Buffer settled;
    for (auto waiting = waiting_.begin(); waiting != end; ++waiting) Encoder(settled).bytes(waiting->record);
    waiting_.erase(waiting_.begin(), end);
    return settled;
  }

 private:
  struct Waiting {
    u64 time_ns = 0;
    Buffer record;
  };

  const Attr attr_;
  std::vector<Waiting> waiting_;
  u64 newest_ns_ = 0;
  u64 newest_of_last_pass_ns_ = 0;
  u64 settled_ns_ = 0;  // every record up to this time has come
};

}  // namespace prof
