// A treap whose changes copy the path from the root.
#include "process/address_space.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/hash.h"

namespace prof {

using Tree = std::shared_ptr<const AddressSpace::Node>;

struct AddressSpace::Node {
  Mapping mapping;
  u32 priority = 0;
  u32 jit_mappings = 0;  // here and in both subtrees
  Tree below;
  Tree above;
};

namespace {

using Node = AddressSpace::Node;

u32 jit_mappings_in(const Tree& tree) { return tree ? tree->jit_mappings : 0; }

Tree copy_with(const Node& node, Tree below, Tree above) {
  const u32 jit = jit_mappings_in(below) + node.mapping.jit + jit_mappings_in(above);
  return std::make_shared<const Node>(Node{node.mapping, node.priority, jit, std::move(below), std::move(above)});
}

Tree leaf(const Mapping& mapping) {
  // Seeded by where prof itself was loaded, so that no program can choose addresses that unbalance the tree.
  const auto priority = static_cast<u32>(hash64(bytes_of(mapping.start), reinterpret_cast<u64>(&leaf)));
  return std::make_shared<const Node>(Node{mapping, priority, mapping.jit});
}

Tree join(const Tree& low, const Tree& high) {
  if (!low || !high) return low ? low : high;
  if (low->priority > high->priority) return copy_with(*low, low->below, join(low->above, high));
  return copy_with(*high, join(low, high->below), high->above);
}

// The mappings that end at or before `address`.
Tree wholly_below(const Tree& tree, u64 address) {
  if (!tree) return nullptr;
  if (tree->mapping.end > address) return wholly_below(tree->below, address);
  Tree above = wholly_below(tree->above, address);
  return above == tree->above ? tree : copy_with(*tree, tree->below, std::move(above));
}

// The mappings that start at or after `address`.
Tree wholly_above(const Tree& tree, u64 address) {
  if (!tree) return nullptr;
  if (tree->mapping.start < address) return wholly_above(tree->above, address);
  Tree below = wholly_above(tree->below, address);
  return below == tree->below ? tree : copy_with(*tree, std::move(below), tree->above);
}

void add_images(const Tree& tree, absl::flat_hash_set<const Node*>& seen, std::unordered_set<ImageId>& images) {
  // A node with one owner can be reached only through that one.
  if (!tree || (tree.use_count() > 1 && !seen.insert(tree.get()).second)) return;
  images.insert(tree->mapping.image);
  add_images(tree->below, seen, images);
  add_images(tree->above, seen, images);
}

bool only_jit_in(const Tree& tree, u64 start, u64 end) {
  if (!tree) return true;
  if (tree->mapping.end <= start) return only_jit_in(tree->above, start, end);
  if (tree->mapping.start >= end) return only_jit_in(tree->below, start, end);
  return tree->mapping.jit && only_jit_in(tree->below, start, end) && only_jit_in(tree->above, start, end);
}

void list_in_order(const Tree& tree, std::vector<Mapping>& mappings) {
  if (!tree) return;
  list_in_order(tree->below, mappings);
  mappings.push_back(tree->mapping);
  list_in_order(tree->above, mappings);
}

}  // namespace

void AddressSpace::add_images_to(std::unordered_set<ImageId>& images) const {
  images.merge(images_of(std::array{this}));
}

std::unordered_set<ImageId> AddressSpace::images_of(std::span<const AddressSpace* const> spaces) {
  absl::flat_hash_set<const Node*> seen;
  std::unordered_set<ImageId> images;
  for (const AddressSpace* space : spaces) add_images(space->root_, seen, images);
  return images;
}

bool AddressSpace::has_only_jit_in(u64 start, u64 end) const { return only_jit_in(root_, start, end); }

size_t AddressSpace::jit_mappings() const { return jit_mappings_in(root_); }

AddressSpace AddressSpace::with_jit_joined(size_t most) const {
  if (jit_mappings() <= most) return *this;
  std::vector<Mapping> mappings;
  list_in_order(root_, mappings);
  std::vector<std::pair<u64, size_t>> gaps;  // the size of each, and the mapping above it
  for (size_t index = 1; index < mappings.size(); ++index) {
    if (mappings[index - 1].jit && mappings[index].jit)
      gaps.emplace_back(mappings[index].start - mappings[index - 1].end, index);
  }
  if (gaps.empty()) return *this;
  std::ranges::sort(gaps);
  gaps.resize(std::min(gaps.size(), jit_mappings() - most));
  std::vector<bool> joins_previous(mappings.size() + 1);
  for (const auto& [size, above] : gaps) joins_previous[above] = true;

  AddressSpace joined;
  for (size_t index = 0; index < mappings.size(); ++index) {
    Mapping run = mappings[index];
    while (joins_previous[index + 1]) run.end = mappings[++index].end;
    joined.root_ = join(joined.root_, leaf(run));
  }
  return joined;
}

AddressSpace AddressSpace::with(const Mapping& mapping) const {
  if (mapping.end <= mapping.start) return *this;
  Tree low = wholly_below(root_, mapping.start);
  if (const Mapping* cut = find(mapping.start); cut != nullptr && cut->start < mapping.start) {
    low = join(low, leaf({cut->start, mapping.start, cut->offset, cut->image, cut->jit}));
  }
  Tree high = wholly_above(root_, mapping.end);
  if (const Mapping* cut = find(mapping.end); cut != nullptr && cut->start < mapping.end) {
    high = join(leaf({mapping.end, cut->end, cut->offset_of(mapping.end), cut->image, cut->jit}), high);
  }
  AddressSpace changed;
  changed.root_ = join(join(low, leaf(mapping)), high);
  return changed;
}

const Mapping* AddressSpace::find(u64 address) const {
  const Node* node = root_.get();
  while (node != nullptr && !node->mapping.contains(address)) {
    node = (address < node->mapping.start ? node->below : node->above).get();
  }
  return node == nullptr ? nullptr : &node->mapping;
}

}  // namespace prof
