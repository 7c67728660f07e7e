#include "profile/stack_rows.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/parallel.h"

namespace prof {
namespace {

struct UnsortedRow {
  std::span<const u32> numbers;
  u32 index = 0;
};

std::vector<bool> mark_events(const Profile& profile, std::span<const u32> events) {
  std::vector<bool> chosen(profile.events.size());
  for (const u32 event : events) chosen[event] = true;
  return chosen;
}

void sort_rows(std::vector<UnsortedRow>& rows) {
  const auto precedes = [](const UnsortedRow& a, const UnsortedRow& b) {
    const auto [in_a, in_b] = std::mismatch(a.numbers.begin(), a.numbers.end(), b.numbers.begin(), b.numbers.end());
    return in_b != b.numbers.end() && (in_a == a.numbers.end() || *in_a < *in_b);
  };
  const size_t parts = usable_cpus();
  const auto row_at = [&](size_t part) { return rows.data() + rows.size() * std::min(part, parts) / parts; };
  // A merge sort compares least.
  parallel_for(parts, [&](size_t part) { std::stable_sort(row_at(part), row_at(part + 1), precedes); });
  for (size_t width = 1; width < parts; width *= 2) {
    parallel_for((parts + 2 * width - 1) / (2 * width), [&](size_t pair) {
      const size_t part = pair * 2 * width;
      std::inplace_merge(row_at(part), row_at(part + width), row_at(part + 2 * width), precedes);
    });
  }
}

}  // namespace

StackRows::StackRows(const Profile& profile, std::span<const u32> events, const RowNumbering& numbering)
    : profile_(profile), row_of_entry_(profile.entries.size(), kNoNumber) {
  const std::vector<bool> chosen = mark_events(profile, events);
  absl::flat_hash_map<std::pair<u32, StackId>, u32> met(profile.stacks.size());
  std::vector<size_t> starts{0};
  numbers_.reserve(profile.stack_locations.size() + 2 * profile.stacks.size());
  for (size_t index = 0; index < profile.entries.size(); ++index) {
    const Profile::Entry& entry = profile.entries[index];
    if (!chosen[entry.event]) continue;
    const u32 heading = numbering.heading(entry);
    const auto [found, added] = met.try_emplace({heading, entry.stack}, met.size());
    row_of_entry_[index] = found->second;
    if (!added) continue;
    if (heading != kNoNumber) numbers_.push_back(heading);
    numbering.append(FrameWalk(profile, entry.stack, Toward::Callees), numbers_);
    starts.push_back(numbers_.size());
  }
  if (numbering.ranks) {
    const std::vector<u32> ranks = numbering.ranks();
    for (u32& number : numbers_) number = ranks[number];
  }

  std::vector<UnsortedRow> unsorted(met.size());
  for (u32 index = 0; index < unsorted.size(); ++index)
    unsorted[index] = {std::span(numbers_).subspan(starts[index], starts[index + 1] - starts[index]), index};
  sort_rows(unsorted);
  std::vector<u32> places(unsorted.size());
  for (const auto& [numbers, index] : unsorted) {
    if (rows_.empty() || !std::ranges::equal(rows_.back(), numbers)) rows_.push_back(numbers);
    places[index] = static_cast<u32>(rows_.size() - 1);
  }
  for (u32& row : row_of_entry_) row = row == kNoNumber ? row : places[row];
}

std::vector<StackRows::Row> StackRows::weighed(std::span<const u32> events) const {
  const std::vector<bool> chosen = mark_events(profile_, events);
  std::vector<Row> rows;
  rows.reserve(rows_.size());
  for (const std::span<const u32> numbers : rows_) rows.push_back({numbers});
  for (size_t index = 0; index < row_of_entry_.size(); ++index) {
    if (chosen[profile_.entries[index].event]) rows[row_of_entry_[index]].weight += profile_.entries[index].weight;
  }
  std::erase_if(rows, [](const Row& row) { return row.weight == Weight(); });
  return rows;
}

}  // namespace prof
