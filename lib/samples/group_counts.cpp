#include "samples/group_counts.h"

#include <utility>

namespace prof {
namespace {

CounterKey counter_key(const Attr& attr, const Sample& sample, const CounterValue& counter) {
  return {counter.id, attr.inherit ? sample.tid : kNoTask};
}

}  // namespace

CounterHistory read_backward_counters(const Recording& recording) {
  const EventTable& events = recording.events();
  const auto is_backward = [](const RecordedEvent& event) {
    return event.attr.write_backward && carries_counts(event.attr);
  };
  CounterHistory history;
  if (std::ranges::none_of(events.all(), is_backward)) return history;
  std::vector<CounterValue> values;
  // Whoever reads the samples meets the same failure, and reports it.
  std::ignore = recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      const std::optional<size_t> event = record.type() == PERF_RECORD_SAMPLE ? events.find(record) : std::nullopt;
      if (!event || !is_backward(events[*event])) continue;
      const Attr& attr = events[*event].attr;
      Sample sample;
      if (!parse_sample(attr, record, sample) || !parse_counts(attr.read_format, sample.counts, values)) continue;
      for (const CounterValue& counter : values) {
        history[counter_key(attr, sample, counter)].emplace_back(sample.time_ns, counter.value);
      }
    }
    return true;
  });
  for (auto& [key, readings] : history) std::ranges::sort(readings);
  return history;
}

u64 GroupCounts::previous_value(CounterKey key, u64 time_ns, u64 value) {
  const auto known = history_.find(key);
  if (known == history_.end()) return std::exchange(last_[key], value);
  const auto own = std::ranges::lower_bound(known->second, std::pair(time_ns, value));
  return own == known->second.begin() ? 0 : std::prev(own)->second;
}

std::span<const GroupCounts::Gain> GroupCounts::gains(const Attr& attr, const Sample& sample) {
  gains_.clear();
  if (!parse_counts(attr.read_format, sample.counts, values_)) return {};
  for (const CounterValue& counter : values_) {
    const std::optional<size_t> event = events_.find_id(counter.id);
    if (!event) continue;
    const u64 last = previous_value(counter_key(attr, sample, counter), sample.time_ns, counter.value);
    // A thread that re-uses an id counts from 0 again.
    const u64 gain = counter.value < last ? counter.value : counter.value - last;
    if (gain != 0) gains_.push_back({static_cast<u32>(*event), gain});
  }
  return gains_;
}

}  // namespace prof
