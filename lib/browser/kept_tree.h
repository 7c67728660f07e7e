// A CallTree that remembers what it has expanded, so that a view can come back to any node.
#pragma once

#include <deque>

#include "profile/call_tree.h"

namespace prof {

// Names the same thing in every snapshot: a hash of the names that lead to it.
using PlaceId = u64;
PlaceId place_under(PlaceId parent, std::string_view name, u64 detail);

class KeptTree {
 public:
  struct Branch {
    CallTree::Node node;
    PlaceId id = 0;
    Branch* parent = nullptr;
    bool expanded = false;
    std::span<Branch> children;  // these two are set once it is expanded
    Weight ended;

    std::string label() const;
  };

  KeptTree(CallTree tree, PlaceId root_id);

  Branch& root() { return families_[0][0]; }
  // Heaviest first.
  std::span<Branch> children(Branch& branch);
  // The child that has all of the branch's weight, if one does.
  Branch* heir(Branch& branch);

 private:
  CallTree tree_;
  std::deque<std::vector<Branch>> families_;
};

}  // namespace prof
