#include "profile/table.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "profile/stack_roots.h"
#include "profile/wait_purpose.h"

namespace prof {
namespace {

constexpr u32 kNoSite = ~u32{0};

struct WeighedStack {
  StackId stack = 0;
  Weight weight;
};

// Many threads may have had one stack, and a tree need walk it only once.
std::vector<WeighedStack> distinct_stacks(const Profile& profile, std::span<const u32> entries) {
  constexpr size_t kLead = 12;
  std::vector<WeighedStack> stacks;
  absl::flat_hash_map<StackId, u32> places(entries.size());
  for (size_t at = 0; at < entries.size(); ++at) {
    if (at + kLead < entries.size()) __builtin_prefetch(&profile.entries[entries[at + kLead]].weight);
    const Profile::Entry& entry = profile.entries[entries[at]];
    const auto [place, added] = places.try_emplace(entry.stack, stacks.size());
    if (added) stacks.push_back({entry.stack});
    stacks[place->second].weight += entry.weight;
  }
  return stacks;
}

// A row's stacks are scattered, and each is two dependent cache misses from its frames. This starts each of those
// some stacks ahead. It must be inlined, or the compiler drops it as having no effect.
[[gnu::always_inline]] inline void prefetch_stacks(const Profile& profile, std::span<const WeighedStack> coming) {
  constexpr size_t kLead = 6;
  if (coming.size() <= 2 * kLead) return;
  __builtin_prefetch(&profile.stacks[coming[2 * kLead].stack]);
  const std::span<const LocationId> stack = profile.locations_of(coming[kLead].stack);
  __builtin_prefetch(&stack.front());
  __builtin_prefetch(&stack[stack.size() / 2]);
  __builtin_prefetch(&stack.back());
}

[[gnu::always_inline]] inline void prefetch_leaves(const Profile& profile, std::span<const Profile::Entry> coming) {
  constexpr size_t kLead = 8;
  if (coming.size() <= 2 * kLead) return;
  __builtin_prefetch(&profile.stacks[coming[2 * kLead].stack]);
  __builtin_prefetch(profile.locations_of(coming[kLead].stack).data());
}

std::vector<u32> entries_of_event(const Profile& profile, u32 event) {
  std::vector<u32> entries;
  for (u32 index = 0; index < profile.entries.size(); ++index) {
    if (profile.entries[index].event == event) entries.push_back(index);
  }
  return entries;
}

}  // namespace

// Cells are made once for each distinct context and frame, so that an entry costs only lookups of integers.
class Table::Builder {
 public:
  explicit Builder(Table& table) : table_(table), profile_(table.profile_), source_(table.profile_, table.names_) {
    const Grouping& grouping = table.grouping_;
    if (grouping.children && grouping.filter.in_callers) with_rows_ = matching_functions(profile_, grouping.filter);
  }

  void add(u32 index) {
    const Profile::Entry& entry = profile_.entries[index];
    const u32 context = context_of(entry);
    const std::span<const LocationId> stack = profile_.locations_of(entry.stack);
    const Profile::Location& sampled = profile_.locations[stack.front()];
    table_.has_stacks_ |= stack.size() > 1 || (is_cut(profile_.stacks[entry.stack].end) &&
                                               has_call_chains(profile_.events[entry.event].attr));

    // A sample belongs to the real function, but to the line of the innermost inlined one.
    const u32 own = by_line_ ? 0 : sampled.frame_count - 1;
    if (has_row(sampled, own)) count(index, context, site_of(sampled, own)).self += entry.weight;
    if (!table_.grouping_.children) return;
    const u32 plumbing = entry.state == ThreadState::Running ? 0 : plumbing_under_mark(profile_, stack.front());
    for (size_t depth = 0; depth < stack.size(); ++depth) {
      const Profile::Location& location = profile_.locations[stack[depth]];
      for (u32 frame = 0; frame < location.frame_count; ++frame) {
        if (has_row(location, frame)) count(index, context, site_of(location, frame), depth != 0 && depth <= plumbing);
      }
    }
  }

  // A row is left out whole or not at all, so that every total that is shown is right.
  void drop_plumbing() {
    const Grouping& grouping = table_.grouping_;
    if (grouping.all_rows || !with_rows_.empty() || !has_sort_key(grouping.keys, "sym")) return;
    table_.plumbing_rows_ =
        std::erase_if(table_.rows_, [](const Row& row) { return row.as_plumbing > row.total.period / 4 * 3; });
  }

 private:
  using Index = absl::flat_hash_map<Hash128, u32, Hash128::Hasher>;

  bool has_row(const Profile::Location& location, u32 frame) const {
    return with_rows_.empty() || with_rows_[profile_.frames[location.first_frame + frame].function];
  }

  // Of the cells in `cells_`.
  u32 intern(Index& index, std::vector<Cells>& distinct) {
    identity_.clear();
    for (const Cell& cell : cells_) {
      const std::array<u64, 3> numbers = {static_cast<u64>(cell.number.value_or(0)), cell.born,
                                          cell.name.size() << 2 | cell.in_kernel.value_or(false) << 1 | cell.inlined};
      (identity_ += as_text(bytes_of(numbers))) += cell.name;
    }
    const auto [found, added] = index.try_emplace(hash128(as_bytes(identity_)), distinct.size());
    if (added) distinct.push_back(std::exchange(cells_, {}));
    cells_.clear();
    return found->second;
  }

  u32 context_of(const Profile::Entry& entry) {
    const auto [found, added] =
        context_by_ids_.try_emplace({entry.thread, entry.cgroup, entry.cpu, entry.detail, entry.state});
    if (added) {
      cells_.reserve(table_.grouping_.keys.size());
      for (const auto& key : table_.grouping_.keys) cells_.push_back(cell_of_entry(*key, source_, entry));
      found->second = intern(context_index_, table_.contexts_);
    }
    return found->second;
  }

  u32 site_of(const Profile::Location& location, u32 frame) {
    u32& site = table_.site_by_slot_[slot(location, frame)];
    if (site == kNoSite)
      site = make_site(profile_.frames[location.first_frame + frame], frame + 1 < location.frame_count);
    return site;
  }

  u32 make_site(const Profile::Frame& frame, bool inlined) {
    const auto [found, added] = site_by_frame_.try_emplace({frame.function, frame.file, frame.line, inlined});
    if (added) {
      cells_.reserve(table_.grouping_.keys.size());
      for (const auto& key : table_.grouping_.keys) {
        cells_.push_back(key->of_frame ? key->of_frame(source_, frame, inlined) : Cell());
      }
      found->second = intern(site_index_, table_.sites_);
    }
    return found->second;
  }

  Row& count(u32 entry, u32 context, u32 site, bool as_plumbing = false) {
    const auto [found, added] = row_by_cells_.try_emplace(u64{context} << 32 | site, table_.rows_.size());
    if (added) table_.rows_.push_back({.context = context, .site = site});
    Row& row = table_.rows_[found->second];
    if (added || row.entries.back() != entry) {
      row.entries.push_back(entry);
      row.total += profile_.entries[entry].weight;
      row.longest_us = std::max(row.longest_us, profile_.entries[entry].longest_us);
      if (as_plumbing) row.as_plumbing += profile_.entries[entry].weight.period;
    }
    return row;
  }

  Table& table_;
  const Profile& profile_;
  CellSource source_;
  bool by_line_ = needs_lines(table_.grouping_.keys);
  std::vector<bool> with_rows_;  // by function; empty for all
  Cells cells_;
  std::string identity_;
  Index context_index_;
  Index site_index_;
  absl::flat_hash_map<std::tuple<u32, u32, u32, u32, ThreadState>, u32> context_by_ids_;
  absl::flat_hash_map<std::tuple<FunctionId, u32, u32, bool>, u32> site_by_frame_;
  absl::flat_hash_map<u64, u32> row_by_cells_;
};

Table::Table(const Profile& profile, const FunctionNames& names, u32 event, Grouping grouping)
    : Table(profile, names, entries_of_event(profile, event), std::move(grouping)) {}

Table::Table(const Profile& profile, const FunctionNames& names, std::span<const u32> entries, Grouping grouping)
    : profile_(profile),
      names_(names),
      grouping_(std::move(grouping)),
      site_by_slot_(2 * profile.frames.size(), kNoSite) {
  grouping_.keys = keys_for(profile, entries, grouping_.keys);
  Builder builder(*this);
  for (const u32 index : entries) {
    prefetch_leaves(profile, std::span(profile.entries).subspan(index));
    builder.add(index);
  }
  builder.drop_plumbing();
  std::sort(rows_.begin(), rows_.end(), [this](const Row& a, const Row& b) { return comes_before(a, b); });
}

size_t Table::slot(const Profile::Location& location, u32 frame) {
  const bool inlined = frame + 1 < location.frame_count;
  return 2 * (size_t{location.first_frame} + frame) + (inlined ? 1 : 0);
}

bool Table::comes_before(const Row& a, const Row& b) const {
  if (a.total != b.total) return std::tie(a.total.period, a.total.samples) > std::tie(b.total.period, b.total.samples);
  for (size_t key = 0; key < grouping_.keys.size(); ++key) {
    if (cell(a, key).identity() != cell(b, key).identity()) return cell(a, key).identity() < cell(b, key).identity();
  }
  return false;
}

std::span<const Table::Row> Table::rows_reaching(u64 least_period) const {
  return {rows_.begin(), std::partition_point(rows_.begin(), rows_.end(),
                                              [&](const Row& row) { return row.total.period >= least_period; })};
}

StackPosition Table::find_site(StackId stack, u32 site, Toward toward) const {
  const auto nth = [toward](u32 step, size_t count) {
    return toward == Toward::Callers ? step : static_cast<u32>(count) - 1 - step;
  };
  const std::span<const LocationId> locations = profile_.locations_of(stack);
  for (u32 step = 0; step < locations.size(); ++step) {
    const u32 depth = nth(step, locations.size());
    const Profile::Location& location = profile_.locations[locations[depth]];
    for (u32 frame_step = 0; frame_step < location.frame_count; ++frame_step) {
      const u32 frame = nth(frame_step, location.frame_count);
      if (site_by_slot_[slot(location, frame)] == site) return {depth, frame};
    }
  }
  return {};
}

CallTree Table::tree(const Row& row, Toward toward) const {
  CallTree tree({profile_, names_});
  const std::vector<WeighedStack> stacks = distinct_stacks(profile_, row.entries);
  for (size_t at = 0; at < stacks.size(); ++at) {
    prefetch_stacks(profile_, std::span(stacks).subspan(at));
    const auto& [stack, weight] = stacks[at];
    const auto start = grouping_.children ? std::optional(find_site(stack, row.site, toward)) : std::nullopt;
    tree.add({profile_, stack, toward, start}, weight);
  }
  return tree;
}

u64 period_at(double percent, u64 whole) {
  // The factor keeps a share that is exactly at the limit from being lost to the rounding of a decimal percentage.
  const double period = std::ceil(percent / 100 * static_cast<double>(whole) * (1 - 1e-14));
  return period < 0x1p64 ? static_cast<u64>(period) : whole;
}

}  // namespace prof
