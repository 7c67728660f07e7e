// A tree of weighted sequences that share their beginnings, built only as far as it is looked at.
//
// The tree keeps a cursor into each sequence. A node is a run of those cursors, and expanding it moves each one a step
// on and groups them by the label that they passed. So memory follows the number of sequences, not of nodes.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "profile/profile.h"

namespace prof {

// `Steps` has a `Cursor`, and a `Label` with `==`, `<` and `key()`, which is hashed. Its `advance(cursor)` gives the
// next label or, at the end, an empty one. One thread uses a tree at a time.
template <typename Steps>
class PrefixTree {
 public:
  using Label = typename Steps::Label;

  struct Node : Label {  // the root's is empty
    u32 first_path = 0;
    u32 path_count = 0;
    Weight weight;
  };
  // The parts of a node's weight, which add up to it.
  struct Expansion {
    std::span<const Node> children;  // heaviest first, then by label; valid until the next expand()
    Weight ended;                    // the sequences that go no further
    Weight omitted;                  // the children that were too light
    size_t omitted_count = 0;
  };

  explicit PrefixTree(Steps steps) : steps_(steps) {}

  // All are added before the first expand().
  void add(typename Steps::Cursor cursor, Weight weight) {
    paths_.push_back({cursor, weight});
    total_ += weight;
  }

  Node root() const { return {{}, 0, static_cast<u32>(paths_.size()), total_}; }

  // Each node may be expanded once, in any order; a caller that comes back to a node keeps its children.
  Expansion expand(const Node& node, u64 least_period = 0) {
    partition(Node(node));  // a copy, as `node` may be one of the groups
    Expansion expansion;
    std::erase_if(groups_, [&](const Node& group) {
      const bool ended = label_of(group) == Label();
      if (!ended && group.weight.period >= least_period) return false;
      (ended ? expansion.ended : expansion.omitted) += group.weight;
      expansion.omitted_count += ended ? 0 : 1;
      return true;
    });
    if (groups_.size() > 1) {
      std::sort(groups_.begin(), groups_.end(), [](const Node& a, const Node& b) {
        if (a.weight.period != b.weight.period) return a.weight.period > b.weight.period;
        return a.weight.samples != b.weight.samples ? a.weight.samples > b.weight.samples : label_of(a) < label_of(b);
      });
    }
    expansion.children = groups_;
    return expansion;
  }

  // A quicker expand() for a node that has one path: its child, unless the sequence ends there.
  std::optional<Node> follow(const Node& lone) {
    const Label label = steps_.advance(paths_[lone.first_path].cursor);
    return label == Label() ? std::nullopt : std::optional(Node{label, lone.first_path, 1, lone.weight});
  }

 private:
  struct Path {
    typename Steps::Cursor cursor;
    Weight weight;
  };

  // Most nodes have so few children that a scan finds one sooner than a hash table.
  static constexpr size_t kScannedGroups = 8;

  static const Label& label_of(const Node& node) { return node; }

  u32 group_for(Label label) {
    const auto count = static_cast<u32>(groups_.size());
    for (u32 index = 0; index < count && index < kScannedGroups; ++index) {
      if (label_of(groups_[index]) == label) return index;
    }
    const u32 index = count < kScannedGroups ? count : later_groups_.try_emplace(label.key(), count).first->second;
    if (index == count) groups_.push_back({label});
    return index;
  }

  // Advances the node's paths, and gives each group a run of them.
  void partition(const Node& node) {
    const std::span<Path> run = std::span(paths_).subspan(node.first_path, node.path_count);
    if (group_of_path_.size() < run.size()) group_of_path_.resize(run.size());
    if (!later_groups_.empty()) later_groups_.clear();
    groups_.clear();
    if (run.empty()) return;
    // Most nodes do not divide.
    const Label first = steps_.advance(run[0].cursor);
    Label next = first;
    size_t alike = 1;
    while (alike < run.size() && (next = steps_.advance(run[alike].cursor)) == first) ++alike;
    if (alike == run.size()) {
      groups_.push_back({first, node.first_path, node.path_count, node.weight});
      return;
    }
    for (size_t index = 0; index < run.size(); ++index) {
      const Label label = index < alike ? first : index == alike ? next : steps_.advance(run[index].cursor);
      Node& group = groups_[group_of_path_[index] = group_for(label)];
      group.weight += run[index].weight;
      ++group.path_count;
    }
    // Each run is filled from its end, which leaves first_path at its start.
    u32 end = node.first_path;
    for (Node& group : groups_) group.first_path = end += group.path_count;
    unordered_.assign(run.begin(), run.end());
    for (size_t index = 0; index < run.size(); ++index)
      paths_[--groups_[group_of_path_[index]].first_path] = unordered_[index];
  }

  Steps steps_;
  std::vector<Path> paths_;
  Weight total_;

  // Scratch space of expand().
  std::vector<Node> groups_;
  absl::flat_hash_map<decltype(Label().key()), u32> later_groups_;
  std::vector<u32> group_of_path_;
  std::vector<Path> unordered_;
};

}  // namespace prof
