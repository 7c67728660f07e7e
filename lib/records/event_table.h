// The events of a recording, and which of them a record belongs to.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "records/sample.h"

namespace prof {

struct RecordedEvent {
  Attr attr{};
  std::vector<u64> ids;
  std::string name;
  std::string cgroup;  // the cgroup that -G confined it to, as a path from the hierarchy's root
};

class EventTable {
 public:
  EventTable() = default;
  explicit EventTable(std::vector<RecordedEvent> events);

  const std::vector<RecordedEvent>& all() const { return events_; }
  const RecordedEvent& operator[](size_t index) const { return events_[index]; }
  size_t size() const { return events_.size(); }

  std::optional<size_t> find_id(u64 id) const;
  // For a kernel record. Empty when its id is no event's, or there are no events.
  std::optional<size_t> find(Record record) const;
  // Defaults for a record that has none.
  SampleId sample_id(Record record) const;
  // Whether mapping and task records carry times, so that they can be put in order with the samples.
  bool timed() const { return timed_; }

 private:
  std::vector<RecordedEvent> events_;
  std::unordered_map<u64, size_t> by_id_;
  // In words, from the start of a sample's body and from the end of another record. All events agree on them.
  std::optional<size_t> id_from_start_;
  std::optional<size_t> id_from_end_;
  bool timed_ = false;
};

}  // namespace prof
