#include "events/cgroup_pairing.h"

#include <algorithm>
#include <unordered_set>

#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "host/cgroup_names.h"

namespace prof {
namespace {

using Entries = std::vector<std::optional<Cgroup>>;  // none: the whole machine

// A dot or a backslash alone does not make a pattern: systemd's names are full of both.
bool is_pattern(std::string_view name) { return name.find_first_of("*+?[](){}|^$") != std::string_view::npos; }

Result<Entries> resolve_entries(const CgroupRequest& request, const Roots& roots, std::vector<Notice>& notices) {
  const CgroupTree tree = PROF_TRY(CgroupTree::find(roots));
  const bool patterns = !request.for_each.empty();
  Entries entries;
  for (const std::string& name : patterns ? request.for_each : request.paired) {
    if (name.empty()) {
      entries.emplace_back();
    } else if (patterns && is_pattern(name)) {
      for (Cgroup& cgroup : PROF_TRY(tree.matching(name))) entries.emplace_back(std::move(cgroup));
    } else {
      Cgroup cgroup = PROF_TRY(tree.resolve(name));
      // "db" or "cafe" may have been meant as a word.
      if (name.find_first_not_of("abcdef") == std::string::npos && is_container(cgroup.path, name)) {
        notices.push_back(make_notice(NoticeKind::NameTakenAsContainer, {name, printable(cgroup.path)}));
      }
      entries.emplace_back(std::move(cgroup));
    }
  }
  return entries;
}

void drop_repeats(Entries& entries) {
  std::unordered_set<u64> seen;
  Entries distinct;
  for (auto& entry : entries) {
    if (seen.insert(entry ? entry->id : 0).second) distinct.push_back(std::move(entry));
  }
  entries = std::move(distinct);
}

void note_nesting(const Entries& entries, std::vector<Notice>& notices) {
  std::vector<Figure> figures;
  u64 nested = 0;
  for (const auto& inner : entries) {
    const auto outer = std::find_if(entries.begin(), entries.end(), [&](const auto& entry) {
      return inner && entry && entry->path != inner->path && is_within(inner->path, entry->path);
    });
    if (outer == entries.end() || nested++ > 0) continue;
    figures = {printable((*outer)->name), printable(inner->name), 0};
  }
  if (nested > 1) figures.back() = nested;
  if (nested > 0) notices.push_back(make_notice(NoticeKind::NestedCgroups, figures));
}

std::vector<EventSpec> repeat_for_each(const std::vector<EventSpec>& specs, const Entries& entries) {
  std::vector<EventSpec> repeated;
  repeated.reserve(specs.size() * entries.size());
  for (const auto& entry : entries) {
    for (const EventSpec& spec : specs) repeated.emplace_back(spec).cgroup = entry;
  }
  return repeated;
}

// The distinct places of the events that the user typed, ascending.
std::vector<size_t> typed_positions(const std::vector<EventSpec>& specs, bool with_members) {
  std::vector<size_t> positions;
  for (const EventSpec& spec : specs) {
    if (with_members || !spec.in_group) positions.push_back(spec.typed_position);
  }
  std::sort(positions.begin(), positions.end());
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  return positions;
}

Status pair_by_position(const Entries& entries, PairedEvents& paired) {
  const std::vector<size_t> positions = typed_positions(paired.specs, true);
  if (entries.size() > positions.size()) {
    return fail_usage(
        fmt::format("-G has {} for {}", count_of(entries.size(), "name"), count_of(positions.size(), "event")),
        "-G pairs names with events by position; --for-each-cgroup measures every event in each");
  }
  const auto id = [](const std::optional<Cgroup>& cgroup) { return cgroup ? cgroup->id : 0; };
  const EventSpec* leader = nullptr;
  std::vector<std::string> unfiltered;
  size_t last_unfiltered = 0;
  for (EventSpec& spec : paired.specs) {
    const size_t index = std::lower_bound(positions.begin(), positions.end(), spec.typed_position) - positions.begin();
    if (!spec.in_group || !leader) leader = &spec;
    if (index < entries.size()) {
      spec.cgroup = entries[index];
    } else if (leader->cgroup) {
      spec.cgroup = leader->cgroup;
    } else if (std::exchange(last_unfiltered, index) != index) {
      unfiltered.push_back(spec.name);
    }
    if (id(spec.cgroup) != id(leader->cgroup)) {
      return fail_usage(
          fmt::format("{} and {} are in one group, so they must be in one cgroup", leader->name, spec.name),
          "-G takes a name for each event of a group: -e '{a,b},c' -G web,web,db");
    }
  }
  if (!unfiltered.empty()) {
    paired.notices.push_back(make_notice(NoticeKind::EventsWithoutCgroup, {join(unfiltered, ", ")}));
  }
  return {};
}

}  // namespace

Result<PairedEvents> pair_with_cgroups(std::vector<EventSpec> specs, bool events_given, const CgroupRequest& request,
                                       const Roots& roots) {
  PairedEvents paired{std::move(specs), {}};
  if (request.empty()) return paired;
  if (!request.paired.empty() && !request.for_each.empty()) {
    return fail_usage("-G and --for-each-cgroup cannot be used together",
                      "-G pairs names with events by position; --for-each-cgroup measures every event in each");
  }
  Entries entries = PROF_TRY(resolve_entries(request, roots, paired.notices));
  // A lone group counts as one event, since its members cannot be paired with different names.
  if (events_given && request.paired.size() > 1 && typed_positions(paired.specs, false).size() > 1) {
    PROF_TRY(pair_by_position(entries, paired));
  } else {
    drop_repeats(entries);
    note_nesting(entries, paired.notices);
    paired.specs = repeat_for_each(paired.specs, entries);
  }
  for (const EventSpec& spec : paired.specs) {
    if (!spec.cgroup || !spec.cpu_wide_only) continue;
    return fail_usage(fmt::format("{} cannot be confined to a cgroup: its PMU knows nothing of tasks", spec.name),
                      "pair it with an empty name: -e cycles,EVENT -G web,");
  }
  return paired;
}

}  // namespace prof
