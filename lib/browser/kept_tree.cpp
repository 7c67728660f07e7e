#include "browser/kept_tree.h"

#include <array>

namespace prof {

PlaceId place_under(PlaceId parent, std::string_view name, u64 detail) {
  const std::hash<std::string_view> hash;
  const std::array<u64, 3> parts = {parent, hash(name), detail};
  return hash(as_text(bytes_of(parts)));
}

std::string KeptTree::Branch::label() const {
  return node.name ? node.name->shown + std::string(node.inlined ? kInlinedMark : "") : "all";
}

KeptTree::KeptTree(CallTree tree, PlaceId root_id) : tree_(std::move(tree)) {
  families_.push_back({{tree_.root(), root_id}});
}

std::span<KeptTree::Branch> KeptTree::children(Branch& branch) {
  if (std::exchange(branch.expanded, true)) return branch.children;
  const CallTree::Expansion parts = tree_.expand(branch.node);
  std::vector<Branch>& family = families_.emplace_back();
  family.reserve(parts.children.size());
  for (const CallTree::Node& child : parts.children)
    family.push_back(
        {child, place_under(branch.id, child.name->full, child.name->in_kernel * 2 + child.inlined), &branch});
  branch.ended = parts.ended;
  return branch.children = family;
}

KeptTree::Branch* KeptTree::heir(Branch& branch) {
  const std::span<Branch> all = children(branch);
  return all.size() == 1 && all[0].node.weight == branch.node.weight ? all.data() : nullptr;
}

}  // namespace prof
