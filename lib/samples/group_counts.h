// In {leader,member}:S only the leader is sampled, and each sample carries the running counts of the whole group.
// What a member gained since the sample before is that member's weight at this place.
#pragma once

#include <map>

#include "perfdata/recording.h"

namespace prof {

inline bool carries_counts(const Attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_READ) && (attr.read_format & PERF_FORMAT_ID);
}

// A counter's id and, for an inherited one, its thread: the copies share the id, and each counts from 0.
using CounterKey = std::pair<u64, u32>;
// The times and values of each counter's readings, in order.
using CounterHistory = std::map<CounterKey, std::vector<std::pair<u64, u64>>>;

// One counter's samples all pass through one ring, so the file has them in order, however it mixes the CPUs. The
// exception is a ring that is written backward (--overwrite), and only those counters are listed here.
CounterHistory read_backward_counters(const Recording& recording);

class GroupCounts {
 public:
  struct Gain {
    u32 event = 0;
    u64 count = 0;
  };

  GroupCounts(const EventTable& events, const CounterHistory& history) : events_(events), history_(history) {}

  // Of the events that gained anything; valid until the next call. Give it every sample that carries counts, in the
  // file's order.
  std::span<const Gain> gains(const Attr& attr, const Sample& sample);

 private:
  u64 previous_value(CounterKey key, u64 time_ns, u64 value);

  const EventTable& events_;
  const CounterHistory& history_;
  std::map<CounterKey, u64> last_;
  std::vector<CounterValue> values_;
  std::vector<Gain> gains_;
};

}  // namespace prof
