#include "export/exported_events.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "profile/hybrid_events.h"

namespace prof {
namespace {

void add_member(ExportedEvent& exported, const Profile& profile, u32 index) {
  const Profile::Event& event = profile.events[index];
  exported.members.push_back(index);
  exported.total += event.total;
  exported.wall = event.wall;
  exported.timed_calls = event.timed_calls;
  exported.in_nanoseconds = counts_nanoseconds(event);
}

// Two events of one name in one cgroup saw the same work, so the second is kept apart as NAME#2. So is an event of no
// cgroup from those of some.
std::vector<ExportedEvent> group_by_name(const Profile& profile) {
  std::vector<ExportedEvent> groups;
  std::map<std::pair<std::string_view, std::string_view>, u32> repeats;
  std::map<std::tuple<std::string_view, bool, u32>, size_t> places;
  std::map<std::string_view, u32> namesakes;
  for (u32 index = 0; index < profile.events.size(); ++index) {
    const Profile::Event& event = profile.events[index];
    const u32 repeat = repeats[{event.name, event.cgroup}]++;
    const auto [place, added] = places.try_emplace({event.name, event.cgroup.empty(), repeat}, groups.size());
    if (added) {
      const u32 number = ++namesakes[event.name];
      groups.push_back({number == 1 ? event.name : fmt::format("{}#{}", event.name, number)});
    }
    add_member(groups[place->second], profile, index);
  }
  return groups;
}

// A viewer opens at the first event, which would show the work of one type of core as if it were all. So each sum goes
// before its parts.
std::vector<ExportedEvent> with_sums_over_cores(const Profile& profile, std::span<const ExportedEvent> groups) {
  std::map<std::string, std::vector<const ExportedEvent*>> parts;
  for (const ExportedEvent& group : groups) {
    if (const auto name = name_on_all_cores(group.name)) parts[*name].push_back(&group);
  }
  for (const ExportedEvent& group : groups) parts.erase(group.name);
  std::vector<ExportedEvent> all;
  for (const ExportedEvent& group : groups) {
    const auto set = parts.extract(name_on_all_cores(group.name).value_or(""));
    if (set && set.mapped().size() > 1) {
      ExportedEvent& sum = all.emplace_back(ExportedEvent{set.key()});
      for (const ExportedEvent* part : set.mapped()) {
        for (const u32 member : part->members) add_member(sum, profile, member);
      }
      std::ranges::sort(sum.members);
    }
    all.push_back(group);
  }
  return all;
}

std::string list_event_names(std::span<const ExportedEvent> events) {
  std::vector<std::string> names;
  for (const ExportedEvent& event : events) names.push_back(event.name);
  return join(names, ", ");
}

Result<ExportedEvent> find_exported_event(const Profile& profile, std::span<const ExportedEvent> groups,
                                          std::string_view wanted) {
  std::vector<ExportedEvent> with_modifiers;
  for (const ExportedEvent& group : groups) {
    if (group.name == wanted) return group;
    if (group.name.substr(0, group.name.rfind(':')) == wanted) with_modifiers.push_back(group);
  }
  if (with_modifiers.size() == 1) return with_modifiers[0];
  const size_t at = wanted.find('@');
  if (at == std::string_view::npos) {
    return fail_usage(
        fmt::format("the recording has {} '{}'", with_modifiers.empty() ? "no event" : "several events like", wanted),
        "its events are: " + list_event_names(groups));
  }

  const ExportedEvent group = PROF_TRY(find_exported_event(profile, groups, wanted.substr(0, at)));
  const std::string_view cgroup = wanted.substr(at + 1);
  std::vector<std::string> cgroups;
  ExportedEvent confined{group.name};
  for (const u32 member : group.members) {
    const std::string& path = profile.events[member].cgroup;
    if (path.empty()) continue;
    if (std::ranges::count(cgroups, path) == 0) cgroups.push_back(path);
    if (path == cgroup || path.substr(1) == cgroup) add_member(confined, profile, member);
  }
  if (!confined.members.empty()) return confined;
  return fail_usage(fmt::format("{} was not recorded for the cgroup '{}'", group.name, cgroup),
                    cgroups.empty() ? "it was recorded without -G" : "its cgroups are: " + join(cgroups, ", "));
}

}  // namespace

bool counts_nanoseconds(const Profile::Event& event) {
  const Attr& attr = event.attr;
  const bool has_periods = !attr.freq || (attr.sample_type & PERF_SAMPLE_PERIOD) != 0;  // or each sample weighs 1
  return event.wall || event.timed_calls || (is_clock(attr) && has_periods && !event.traced);
}

Result<ExportedEvents> choose_exported_events(const Profile& profile, std::string_view wanted, bool only_one) {
  ExportedEvents chosen{with_sums_over_cores(profile, group_by_name(profile))};
  std::vector<ExportedEvent>& events = chosen.events;
  const auto is_empty = [](const ExportedEvent& event) { return event.total.samples == 0; };
  if (!wanted.empty()) {
    ExportedEvent found = PROF_TRY(find_exported_event(profile, events, wanted));
    if (is_empty(found) && !profile.entries.empty()) chosen.notices.push_back({found.name + " has no samples"});
    events = {std::move(found)};
  } else if (std::ranges::all_of(events, is_empty)) {
    events.resize(std::min<size_t>(events.size(), 1));
  } else {
    std::erase_if(events, is_empty);
  }
  if (only_one && !events.empty()) {
    const std::vector<u32> held = events[0].members;
    const auto is_held = [&](const ExportedEvent& event) { return std::ranges::includes(held, event.members); };
    events.erase(std::remove_if(events.begin() + 1, events.end(), is_held), events.end());
  }
  if (only_one && events.size() > 1) {
    chosen.notices.push_back({fmt::format("the format holds one event, so this is {} without {}", events[0].name,
                                          list_event_names(std::span(events).subspan(1))),
                              "choose with -e"});
    events.resize(1);
  }
  for (const ExportedEvent& event : events) {
    std::set<std::string_view> cgroups;
    for (const u32 member : event.members) cgroups.insert(profile.events[member].cgroup);
    const Profile::Event& first = profile.events[event.members[0]];
    if (cgroups.size() < event.members.size()) {
      chosen.notices.push_back(
          {fmt::format("{} is the sum over the types of core", event.name), "for one of them, give -e " + first.name});
    }
    if (cgroups.size() == 1) continue;
    chosen.notices.push_back({fmt::format("{} is the sum over {}", event.name, count_of(cgroups.size(), "cgroup")),
                              fmt::format("for one of them, give -e {}@{}", event.name, first.cgroup)});
  }
  return chosen;
}

}  // namespace prof
