#include "trace/trace_profile.h"

#include "profile/stack_roots.h"

namespace prof {

// For each location, the one at the lowest offset that has the same frames. Merging them saves most of the entries.
std::vector<LocationId> TraceProfile::first_alike() const {
  absl::flat_hash_map<std::vector<u32>, u32> groups;
  std::vector<LocationId> lowest;
  std::vector<LocationId> alike;
  std::vector<u32> key;
  for (LocationId id = 0; id < profile_.locations.size(); ++id) {
    key.assign(1, keep_addresses_ ? id : 0);
    for (const Profile::Frame& frame : profile_.frames_of(id)) {
      key.insert(key.end(), {frame.function, frame.line == 0 ? 0 : frame.file, frame.line});
    }
    const auto [group, added] = groups.try_emplace(key, lowest.size());
    if (added) lowest.push_back(id);
    LocationId& first = lowest[group->second];
    if (profile_.locations[id].offset < profile_.locations[first].offset) first = id;
    alike.push_back(group->second);
  }
  for (LocationId& id : alike) id = lowest[id];
  return alike;
}

void TraceProfile::finish() {
  const std::vector<LocationId> alike = first_alike();
  const std::vector<LocationTraits> traits = traits_of_locations(profile_);
  // Outside main() or a thread's function, the outermost frame is a root or may be one that has no name.
  const auto end_at = [&](LocationId id, std::optional<StackEnd> outer) {
    if (traits[id].root) return StackEnd::Root;
    return outer.value_or(traits[id].unnamed && traits[id].in_runtime ? StackEnd::Unchecked : StackEnd::Untraced);
  };

  std::vector<u32> merged(nodes_.size());
  std::vector<std::optional<StackEnd>> ends(nodes_.size());
  absl::flat_hash_map<std::pair<u32, LocationId>, u32> distinct;
  for (u32 id = 1; id < nodes_.size(); ++id) {
    Node& node = nodes_[id];
    node = {merged[node.parent], alike[node.site]};
    merged[id] = distinct.try_emplace({node.parent, node.site}, id).first->second;
    ends[id] = end_at(node.site, ends[node.parent]);
  }

  absl::flat_hash_map<std::tuple<u32, u32, u32, u32, LocationId>, Weight> weights;
  for (const Tally& tally : tallies_) {
    const std::vector<LocationId>& code = code_[tally.code];
    for (size_t first = 0, end = 0; first < code.size(); first = end) {
      const LocationId location = alike[code[first]];
      while (end < code.size() && alike[code[end]] == location) ++end;
      // The compiler moves a function's rare paths to a place of their own, to which it jumps.
      const std::string& symbol = profile_.functions[profile_.frames_of(location).back().function].symbol;
      const bool entered = tally.weight.calls != 0 && first == 0 && symbol.find(".cold") == std::string::npos;
      weights[{tally.event, tally.thread, tally.cpu, merged[tally.node], location}] +=
          {tally.weight.samples * (end - first), tally.weight.period * (end - first), entered ? tally.weight.calls : 0};
    }
  }

  const auto first_event = static_cast<u32>(profile_.events.size());
  profile_.events.insert(profile_.events.end(), events_.begin(), events_.end());
  std::vector<LocationId> stack;
  for (const auto& [key, weight] : weights) {
    const auto [event, thread, cpu, innermost, location] = key;
    stack.assign(1, location);
    u32 node = innermost;
    for (; node != 0 && stack.size() < most_frames_; node = nodes_[node].parent) stack.push_back(nodes_[node].site);
    StackEnd end = node != 0 ? StackEnd::TooDeep : end_at(location, ends[innermost]);
    if (!has_call_chains(events_[event].attr)) end = StackEnd::Unchecked;
    profile_.entries.push_back({.event = first_event + event,
                                .thread = thread,
                                .cgroup = cgroup_,
                                .cpu = cpu,
                                .stack = tables_.stack(stack, end),
                                .weight = weight});
    profile_.events[first_event + event].total += weight;
  }
}

}  // namespace prof
