#include "export/stack_rows.h"

#include "base/parallel.h"

namespace prof {
namespace {

std::vector<const Profile::Entry*> entries_of_events(const Profile& profile, std::span<const ExportedEvent> events) {
  std::vector<bool> chosen(profile.events.size());
  for (const ExportedEvent& event : events) {
    for (const u32 member : event.members) chosen[member] = true;
  }
  std::vector<const Profile::Entry*> entries;
  for (const Profile::Entry& entry : profile.entries) {
    if (chosen[entry.event]) entries.push_back(&entry);
  }
  return entries;
}

bool row_precedes(const StackRows::Row& a, const StackRows::Row& b) {
  const auto [in_a, in_b] = std::mismatch(a.numbers.begin(), a.numbers.end(), b.numbers.begin(), b.numbers.end());
  return in_b != b.numbers.end() && (in_a == a.numbers.end() || *in_a < *in_b);
}

// The rows point into the result.
std::vector<u32> number_rows(const Profile& profile, const RowNumbering& numbering,
                             std::span<const Profile::Entry* const> entries, std::span<StackRows::Row> rows) {
  const std::vector<u32>& first = numbering.first_number;
  size_t size = 0;
  for (const Profile::Entry* entry : entries) {
    size += is_cut(profile.stacks[entry->stack].end) ? 2 : 1;
    for (const LocationId id : profile.locations_of(entry->stack)) size += first[id + 1] - first[id];
  }
  std::vector<u32> numbers(size);
  u32* next = numbers.data();
  for (size_t index = 0; index < entries.size(); ++index) {
    const Profile::Entry& entry = *entries[index];
    const u32* start = next;
    *next++ = numbering.heading(entry);
    if (is_cut(profile.stacks[entry.stack].end)) *next++ = numbering.cut;
    const std::span<const LocationId> stack = profile.locations_of(entry.stack);
    for (auto id = stack.rbegin(); id != stack.rend(); ++id) {
      for (u32 at = first[*id]; at < first[*id + 1]; ++at) *next++ = numbering.numbers[at];
    }
    rows[index] = {{start, static_cast<size_t>(next - start)}, entry.weight.samples, entry.weight.period};
  }
  return numbers;
}

}  // namespace

UsedParts find_used_parts(const Profile& profile, std::span<const ExportedEvent> events) {
  UsedParts used{std::vector<bool>(profile.locations.size()), std::vector<bool>(profile.threads.size())};
  std::vector<bool> stacks(profile.stacks.size());
  for (const Profile::Entry* entry : entries_of_events(profile, events)) {
    used.threads[entry->thread] = true;
    stacks[entry->stack] = true;
  }
  for (StackId id = 0; id < stacks.size(); ++id) {
    if (!stacks[id]) continue;
    used.has_cut_stack |= is_cut(profile.stacks[id].end);
    for (const LocationId location : profile.locations_of(id)) used.locations[location] = true;
  }
  return used;
}

StackRows::StackRows(const Profile& profile, const ExportedEvent& event, const RowNumbering& numbering) {
  const std::vector<const Profile::Entry*> entries = entries_of_events(profile, {&event, 1});
  const size_t parts = usable_cpus();
  const auto start_of = [&](size_t part) { return entries.size() * std::min(part, parts) / parts; };
  const auto row_at = [&](size_t part) { return rows_.data() + start_of(part); };
  rows_.resize(entries.size());
  storage_.resize(parts);
  parallel_for(parts, [&](size_t part) {
    const std::span<Row> rows(row_at(part), row_at(part + 1));
    storage_[part] = number_rows(profile, numbering, std::span(entries).subspan(start_of(part), rows.size()), rows);
    std::stable_sort(rows.begin(), rows.end(), row_precedes);  // a merge sort compares least
  });
  for (size_t width = 1; width < parts; width *= 2) {
    parallel_for((parts + 2 * width - 1) / (2 * width), [&](size_t pair) {
      const size_t part = pair * 2 * width;
      std::inplace_merge(row_at(part), row_at(part + width), row_at(part + 2 * width), row_precedes);
    });
  }

  size_t kept = 0;
  for (const Row& row : rows_) {
    if (kept > 0 && std::ranges::equal(rows_[kept - 1].numbers, row.numbers)) {
      rows_[kept - 1].samples += row.samples;
      rows_[kept - 1].period += row.period;
    } else {
      rows_[kept++] = row;
    }
  }
  rows_.resize(kept);
}

}  // namespace prof
