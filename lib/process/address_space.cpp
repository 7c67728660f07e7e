// A treap whose changes copy the path from the root.
#include "process/address_space.h"

#include "base/hash.h"

namespace prof {

using Tree = std::shared_ptr<const AddressSpace::Node>;

struct AddressSpace::Node {
  Mapping mapping;
  u64 priority = 0;
  Tree below;
  Tree above;
};

namespace {

using Node = AddressSpace::Node;

Tree copy_with(const Node& node, Tree below, Tree above) {
  return std::make_shared<const Node>(Node{node.mapping, node.priority, std::move(below), std::move(above)});
}

Tree leaf(const Mapping& mapping) {
  // Seeded by where prof itself was loaded, so that no program can choose addresses that unbalance the tree.
  const u64 priority = hash64(bytes_of(mapping.start), reinterpret_cast<u64>(&leaf));
  return std::make_shared<const Node>(Node{mapping, priority});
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

void add_images(const Tree& tree, std::unordered_set<ImageId>& images) {
  if (!tree) return;
  images.insert(tree->mapping.image);
  add_images(tree->below, images);
  add_images(tree->above, images);
}

}  // namespace

void AddressSpace::add_images_to(std::unordered_set<ImageId>& images) const { add_images(root_, images); }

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
