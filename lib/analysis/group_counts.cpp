#include "analysis/group_counts.h"

#include <utility>

namespace prof {

std::span<const GroupCounts::Gain> GroupCounts::gains(const Attr& attr, const Sample& sample) {
  gains_.clear();
  if (!parse_counts(attr.read_format, sample.counts, values_)) return {};
  for (const CounterValue& counter : values_) {
    const std::optional<size_t> event = events_.find_id(counter.id);
    if (!event) continue;
    // The copies of an inherited counter share its id, and each counts from 0, as does one on a re-used thread id.
    const u64 last = std::exchange(last_[{counter.id, attr.inherit ? sample.tid : kNoTask}], counter.value);
    const u64 gain = counter.value < last ? counter.value : counter.value - last;
    if (gain != 0) gains_.push_back({static_cast<u32>(*event), gain});
  }
  return gains_;
}

}  // namespace prof
