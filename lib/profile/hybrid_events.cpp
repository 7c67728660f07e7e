#include "profile/hybrid_events.h"

#include <algorithm>
#include <set>

namespace prof {
namespace {

constexpr std::string_view kCorePmuPrefixes[] = {"cpu_", "armv7_", "armv8_", "armv9_", "apple_"};

struct CoreEvent {
  std::string_view pmu;
  std::string name;  // without the PMU
};

std::optional<CoreEvent> as_core_event(std::string_view name) {
  const size_t open = name.find('/');
  const size_t close = name.rfind('/');
  const auto begins_name = [name](std::string_view prefix) { return name.starts_with(prefix); };
  if (open == close || std::ranges::none_of(kCorePmuPrefixes, begins_name)) return std::nullopt;
  const std::string_view terms = name.substr(open + 1, close - open - 1);
  // One number may mean different things to different cores.
  const bool raw = terms.starts_with('r') && terms.find_first_not_of("0123456789abcdefABCDEFx", 1) >= terms.find(',');
  if (raw || terms.find("event=") != std::string::npos || terms.find("config=") != std::string::npos) {
    return std::nullopt;
  }
  std::string_view modifiers = name.substr(close + 1);
  if (modifiers.starts_with(':')) modifiers.remove_prefix(1);
  return CoreEvent{name.substr(0, open), fmt::format("{}{}{}", terms, modifiers.empty() ? "" : ":", modifiers)};
}

// For each event, the first of its set. No set has two from one PMU, which would count that core's work twice.
std::vector<u32> first_of_each_set(std::span<const Profile::Event> events) {
  struct Set {
    u32 first = 0;
    std::set<std::string_view> pmus;
  };
  std::map<std::pair<std::string, std::string_view>, std::vector<Set>> sets;  // by name and cgroup
  std::vector<u32> first(events.size());
  for (u32 index = 0; index < events.size(); ++index) {
    first[index] = index;
    const std::optional<CoreEvent> event = as_core_event(events[index].name);
    if (!event) continue;
    std::vector<Set>& alike = sets[{event->name, events[index].cgroup}];
    auto set = std::ranges::find_if(alike, [&](const Set& one) { return !one.pmus.contains(event->pmu); });
    if (set == alike.end()) set = alike.insert(set, {index});
    set->pmus.insert(event->pmu);
    first[index] = set->first;
  }
  return first;
}

}  // namespace

bool merge_hybrid_events(Profile& profile) {
  const std::vector<u32> first = first_of_each_set(profile.events);
  std::vector<Profile::Event> merged;
  std::vector<u32> renumbered(first.size());
  for (size_t index = 0; index < first.size(); ++index) {
    const Profile::Event& event = profile.events[index];
    if (first[index] == index) {
      renumbered[index] = static_cast<u32>(merged.size());
      merged.push_back(event);
      continue;
    }
    renumbered[index] = renumbered[first[index]];
    merged[renumbered[index]].name = as_core_event(event.name).value_or(CoreEvent{}).name;
    merged[renumbered[index]].total += event.total;
  }
  for (Profile::Entry& entry : profile.entries) entry.event = renumbered[entry.event];
  profile.events = std::move(merged);
  return profile.events.size() < first.size();
}

std::optional<std::string> name_on_all_cores(std::string_view name) {
  std::optional<CoreEvent> event = as_core_event(name);
  return event ? std::optional(std::move(event->name)) : std::nullopt;
}

bool is_split_by_core_type(const Profile& profile) {
  const std::vector<u32> first = first_of_each_set(profile.events);
  for (size_t index = 0; index < first.size(); ++index) {
    if (first[index] != index) return true;
  }
  return false;
}

}  // namespace prof
