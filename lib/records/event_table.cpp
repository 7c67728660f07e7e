#include "records/event_table.h"

#include <bit>

namespace prof {

EventTable::EventTable(std::vector<RecordedEvent> events) : events_(std::move(events)) {
  if (events_.empty()) return;
  for (size_t index = 0; index < events_.size(); ++index) {
    for (const u64 id : events_[index].ids) by_id_.emplace(id, index);
  }
  const Attr& first = events_[0].attr;
  const auto fields_among = [&](u64 mask) { return static_cast<size_t>(std::popcount(first.sample_type & mask)); };
  if (first.sample_type & PERF_SAMPLE_IDENTIFIER) {
    id_from_start_ = 0;
    id_from_end_ = 1;
  } else if (first.sample_type & PERF_SAMPLE_ID) {
    id_from_start_ = fields_among(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
    id_from_end_ = 1 + fields_among(PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
  }
  if (!first.sample_id_all) id_from_end_.reset();
  timed_ = first.sample_id_all && std::any_of(events_.begin(), events_.end(), [](const RecordedEvent& event) {
             return event.attr.sample_type & PERF_SAMPLE_TIME;
           });
}

std::optional<size_t> EventTable::find_id(u64 id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<size_t> EventTable::find(Record record) const {
  if (events_.size() <= 1) return events_.empty() ? std::nullopt : std::optional<size_t>(0);
  const Words words(record.body());
  const bool is_sample = record.type() == PERF_RECORD_SAMPLE;
  const std::optional<size_t>& place = is_sample ? id_from_start_ : id_from_end_;
  if (!place) return 0;
  const size_t index = is_sample ? *place : words.size() - *place;
  if (index >= words.size()) return std::nullopt;
  // perf gives the records that it makes up the id 0, and the first event's layout.
  return words[index] == 0 ? 0 : find_id(words[index]);
}

SampleId EventTable::sample_id(Record record) const {
  if (record.type() >= kFirstToolRecord) return {};
  const std::optional<size_t> event = find(record);
  return event ? parse_sample_id(events_[*event].attr, record) : SampleId{};
}

}  // namespace prof
