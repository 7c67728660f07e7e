#include "profile/call_tree.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace prof {
namespace {

struct Path {
  const LocationId* location;
  u32 locations_left;      // with that one
  u32 frames_passed : 31;  // of that one
  bool cut : 1;            // and its mark is still to come
  Weight weight;
};

constexpr u32 kFrameBits = 0x7fff'ffff;

// No name means that the stack has ended.
using Label = std::pair<const FunctionName*, bool /*inlined*/>;

const FunctionName kCutMark{"[cut]", "[cut]"};

// Most nodes have so few children that a scan finds one sooner than a hash table.
constexpr size_t kScannedGroups = 8;

bool comes_before(const CallTree::Node& a, const CallTree::Node& b) {
  return std::tie(b.weight.period, b.weight.samples, a.name->full, a.name->in_kernel, a.inlined) <
         std::tie(a.weight.period, a.weight.samples, b.name->full, b.name->in_kernel, b.inlined);
}

}  // namespace

struct CallTree::State {
  const Profile& profile;
  const FunctionNames& names;
  Toward toward;
  std::vector<Path> paths;
  Weight total;

  // Scratch space of expand().
  std::vector<Node> groups;
  absl::flat_hash_map<Label, u32> later_groups;
  std::vector<u32> group_of_path;
  std::vector<Path> unordered;

  Label advance(Path& path) const {
    if (path.cut && (toward == Toward::Callees || path.locations_left == 0)) {
      path.cut = false;
      return {&kCutMark, false};
    }
    if (path.locations_left == 0) return {};
    const auto leave_location = [&] {
      path.frames_passed = 0;
      if (--path.locations_left > 0) path.location += toward == Toward::Callers ? 1 : -1;
    };
    if (const FunctionName* name = names.of_sole_frame(*path.location)) {
      leave_location();
      return {name, false};
    }
    const Profile::Location& location = profile.locations[*path.location];
    const u32 last = location.frame_count - 1;
    const u32 frame = toward == Toward::Callers ? path.frames_passed : last - path.frames_passed;
    if (path.frames_passed++ == last) leave_location();
    return {&names.of(profile.frames[location.first_frame + frame].function), frame != last};
  }

  u32 group_for(Label label) {
    const auto count = static_cast<u32>(groups.size());
    for (u32 index = 0; index < count && index < kScannedGroups; ++index) {
      if (groups[index].name == label.first && groups[index].inlined == label.second) return index;
    }
    const u32 index = count < kScannedGroups ? count : later_groups.try_emplace(label, count).first->second;
    if (index == count) groups.push_back({.name = label.first, .inlined = label.second});
    return index;
  }

  // Advances the node's paths, and gives each group a run of them.
  void partition(const Node& node) {
    const std::span<Path> run = std::span(paths).subspan(node.first_path, node.path_count);
    if (group_of_path.size() < run.size()) group_of_path.resize(run.size());
    if (!later_groups.empty()) later_groups.clear();
    groups.clear();
    if (run.empty()) return;
    // Most nodes do not divide.
    const Label first = advance(run[0]);
    Label next = first;
    size_t alike = 1;
    while (alike < run.size() && (next = advance(run[alike])) == first) ++alike;
    if (alike == run.size()) {
      groups.push_back({first.first, first.second, node.first_path, node.path_count, node.weight});
      return;
    }
    for (size_t index = 0; index < run.size(); ++index) {
      const Label label = index < alike ? first : index == alike ? next : advance(run[index]);
      Node& group = groups[group_of_path[index] = group_for(label)];
      group.weight += run[index].weight;
      ++group.path_count;
    }
    // Each run is filled from its end, which leaves first_path at its start.
    u32 end = node.first_path;
    for (Node& group : groups) group.first_path = end += group.path_count;
    unordered.assign(run.begin(), run.end());
    for (size_t index = 0; index < run.size(); ++index)
      paths[--groups[group_of_path[index]].first_path] = unordered[index];
  }
};

CallTree::CallTree(const Profile& profile, const FunctionNames& names, Toward toward)
    : state_(new State{profile, names, toward}) {}
CallTree::CallTree(CallTree&& other) noexcept = default;
CallTree::~CallTree() = default;

void CallTree::add(StackId stack, Weight weight, std::optional<StackPosition> start) {
  const std::span<const LocationId> locations = state_->profile.locations_of(stack);
  const auto size = static_cast<u32>(locations.size());
  const bool cut = is_cut(state_->profile.stacks[stack].end);
  if (state_->toward == Toward::Callers) {
    const StackPosition from = start.value_or(StackPosition());
    state_->paths.push_back({&locations[from.location], size - from.location, from.frame & kFrameBits, cut, weight});
  } else if (start) {
    const u32 frames = state_->profile.locations[locations[start->location]].frame_count;
    const u32 passed = frames - 1 - start->frame;
    const bool outermost = start->location + 1 == size && passed == 0;
    state_->paths.push_back(
        {&locations[start->location], start->location + 1, passed & kFrameBits, cut && outermost, weight});
  } else {
    state_->paths.push_back({&locations.back(), size, 0, cut, weight});
  }
  state_->total += weight;
}

CallTree::Node CallTree::root() const {
  return {.path_count = static_cast<u32>(state_->paths.size()), .weight = state_->total};
}

std::optional<CallTree::Node> CallTree::follow(const Node& lone) {
  const auto [name, inlined] = state_->advance(state_->paths[lone.first_path]);
  return name ? std::optional(Node{name, inlined, lone.first_path, 1, lone.weight}) : std::nullopt;
}

CallTree::Expansion CallTree::expand(const Node& node, u64 least_period) {
  state_->partition(Node(node));  // a copy, as `node` may be one of the groups
  Expansion expansion;
  std::erase_if(state_->groups, [&](const Node& group) {
    if (group.name && group.weight.period >= least_period) return false;
    (group.name ? expansion.omitted : expansion.ended) += group.weight;
    return true;
  });
  if (state_->groups.size() > 1) std::sort(state_->groups.begin(), state_->groups.end(), comes_before);
  expansion.children = state_->groups;
  return expansion;
}

}  // namespace prof
