// A tree of callers or of callees over some stacks, built only as far as it is looked at.
//
// The tree keeps a cursor into each stack. A node is a run of those cursors, and expanding it moves each one frame on
// and groups them by the name that they passed. So memory follows the number of stacks, not of nodes.
//
// A stack that does not reach its root has one more frame at its outer end, named "[cut]".
#pragma once

#include "profile/function_names.h"

namespace prof {

enum class Toward : u8 { Callers, Callees };

// One frame of a stack: of its `location`th address, counted from the sampled one, the `frame`th from the innermost.
struct StackPosition {
  u32 location = 0;
  u32 frame = 0;
};

// One thread uses a tree at a time.
class CallTree {
 public:
  struct Node {
    const FunctionName* name = nullptr;  // the root has none
    bool inlined = false;
    u32 first_path = 0;
    u32 path_count = 0;
    Weight weight;
  };
  // The parts of a node's weight, which add up to it.
  struct Expansion {
    std::span<const Node> children;  // heaviest first, then by name; valid until the next expand()
    Weight ended;                    // the stacks that go no further
    Weight omitted;                  // the children that were too light
  };

  CallTree(const Profile& profile, const FunctionNames& names, Toward toward);
  CallTree(CallTree&& other) noexcept;
  ~CallTree();

  // Adds a stack, from `start` on or whole. All are added before the first expand().
  void add(StackId stack, Weight weight, std::optional<StackPosition> start = std::nullopt);

  // Its children are the frames that the stacks start with.
  Node root() const;
  // Each node may be expanded once, in any order; a caller that comes back to a node keeps its children.
  Expansion expand(const Node& node, u64 least_period = 0);
  // A quicker expand() for a node that has one path: its child, unless the stack ends there.
  std::optional<Node> follow(const Node& lone);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
