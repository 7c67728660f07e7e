// In {leader,member}:S only the leader is sampled, and each sample carries the running counts of the whole group.
// What a member gained since the sample before is that member's weight at this place.
#pragma once

#include <map>

#include "records/event_table.h"
#include "records/sample.h"

namespace prof {

inline bool carries_counts(const Attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_READ) && (attr.read_format & PERF_FORMAT_ID);
}

class GroupCounts {
 public:
  struct Gain {
    u32 event = 0;
    u64 count = 0;
  };

  explicit GroupCounts(const EventTable& events) : events_(events) {}

  // Of the events that gained anything; valid until the next call. Give it every sample that carries counts, in the
  // file's order.
  std::span<const Gain> gains(const Attr& attr, const Sample& sample);

 private:
  const EventTable& events_;
  std::map<std::pair<u64, u32>, u64> last_;  // by counter id and thread
  std::vector<CounterValue> values_;
  std::vector<Gain> gains_;
};

}  // namespace prof
