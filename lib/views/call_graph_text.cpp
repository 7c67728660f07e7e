#include "views/call_graph_text.h"

#include <algorithm>

#include "views/share.h"

namespace prof {
namespace {

using Node = CallTree::Node;
using Label = CallTree::Label;
using Style = CallGraphOptions::Style;

constexpr std::string_view kMargin = "            ";

void append_name(std::string& out, const Label& label) {
  out += label.name->shown;
  if (label.inlined) out += kInlinedMark;
}

void append_value(std::string& out, Weight weight, u64 whole_period, const CallGraphLook& look) {
  switch (look.options.value) {
    case CallGraphOptions::Value::Percent:
      return append_share(out, weight.period, whole_period, look.colour);
    case CallGraphOptions::Value::Period:
      return append_number(out, weight.period);
    case CallGraphOptions::Value::Count:
      return append_number(out, weight.samples);
  }
}

// The fractal and graph styles. Branches wait on a stack of its own, as a recursion could outgrow the thread's.
class TreeDrawing {
 public:
  TreeDrawing(TextPart& out, CallTree& tree, const CallGraphLook& look)
      : out_(out), tree_(tree), look_(look), fractal_(look.options.style == Style::Fractal) {}

  void draw() {
    const Node root = tree_.root();
    if (const std::optional<Node> first = only_child(root)) {
      start_line() += "|\n";
      start_line() += "---";
      end_line(*first);
      prefix_ += "   ";
      follow(*first);
    }
    while (!waiting_.empty() && out_.pace()) {
      const Branch branch = waiting_.back();
      waiting_.pop_back();
      draw_branch(branch);
    }
  }

 private:
  struct Branch {
    Node node;
    std::string_view remainder;  // names a branch that is no function
    u64 whole_period = 0;
    size_t indent = 0;
    bool last = false;
  };

  std::string& start_line() { return out_.text += prefix_; }

  void end_line(const Node& node) {
    append_name(out_.text, node);
    out_.text += '\n';
  }

  void draw_branch(const Branch& branch) {
    prefix_.resize(branch.indent);
    start_line() += "|\n";
    start_line() += branch.last ? " --" : "|--";
    append_value(out_.text, branch.node.weight, branch.whole_period, look_);
    out_.text += "--";
    if (!branch.node.name) {
      (out_.text += branch.remainder) += '\n';
      return;
    }
    end_line(branch.node);
    prefix_ += branch.last ? "           " : "|          ";
    follow(branch.node);
  }

  // Frames that all of the node's stacks go on to are listed under it, without a branch.
  void follow(const Node& node) {
    for (auto next = only_child(node); next && out_.pace(); next = only_child(*next)) {
      start_line();
      end_line(*next);
    }
  }

  // The child that has all of the node's weight. Failing that, the node's branches are put to wait.
  std::optional<Node> only_child(const Node& node) {
    // A lone stack never divides, and its node has met the threshold.
    if (node.path_count == 1) return tree_.follow(node);
    const u64 whole = fractal_ ? node.weight.period : look_.whole_period;
    const u64 least = period_at(look_.options.threshold_percent, whole);
    CallTree::Expansion parts = tree_.expand(node, least);
    if (parts.children.size() == 1 && parts.children[0].weight == node.weight) return parts.children[0];
    if (parts.ended == node.weight) return std::nullopt;

    if (const u32 limit = look_.options.print_limit; limit > 0 && parts.children.size() > limit) {
      for (const Node& child : parts.children.subspan(limit)) parts.omitted += child.weight;
      parts.children = parts.children.first(limit);
    }
    if (parts.ended.period < least) parts.omitted += std::exchange(parts.ended, {});

    const size_t before = waiting_.size();
    const auto wait = [&](const Node& child, std::string_view remainder) {
      waiting_.push_back({child, remainder, whole, prefix_.size(), waiting_.size() == before});
    };
    if (fractal_ && parts.omitted != Weight()) wait({{}, 0, 0, parts.omitted}, "[...]");
    if (fractal_ && parts.ended != Weight()) {
      wait({{}, 0, 0, parts.ended}, look_.options.toward == Toward::Callers ? "[stack ends]" : "[self]");
    }
    std::for_each(parts.children.rbegin(), parts.children.rend(), [&](const Node& child) { wait(child, {}); });
    return std::nullopt;
  }

  TextPart& out_;
  CallTree& tree_;
  const CallGraphLook& look_;
  const bool fractal_;
  std::string prefix_{kMargin};
  std::vector<Branch> waiting_;
};

// The flat and folded styles.
class StackListing {
 public:
  StackListing(CallTree& tree, const CallGraphLook& look) : look_(look) {
    const u64 least = period_at(look.options.threshold_percent, look.whole_period);
    std::vector<std::pair<Node, size_t>> waiting{{tree.root(), kNoStep}};
    while (!waiting.empty()) {
      const auto [node, parent] = waiting.back();
      waiting.pop_back();
      const size_t step = node.name ? steps_.size() : kNoStep;
      if (node.name) steps_.push_back({node, parent});
      const CallTree::Expansion parts = tree.expand(node, least);
      if (parts.ended != Weight() && parts.ended.period >= least) stacks_.push_back({parts.ended, step});
      for (size_t index = parts.children.size(); index-- > 0;) waiting.emplace_back(parts.children[index], step);
    }
    // Stable, so that equal stacks stay in the tree's order, which is by weights and names.
    std::stable_sort(stacks_.begin(), stacks_.end(),
                     [](const Stack& a, const Stack& b) { return a.weight.period > b.weight.period; });
    if (look.options.print_limit > 0 && stacks_.size() > look.options.print_limit)
      stacks_.resize(look.options.print_limit);
  }

  void draw(TextPart& out) const {
    std::vector<Label> frames;
    for (const Stack& stack : stacks_) {
      frames.clear();
      for (size_t step = stack.last_step; step != kNoStep; step = steps_[step].parent)
        frames.push_back(steps_[step].label);
      std::reverse(frames.begin(), frames.end());
      look_.options.style == Style::Flat ? draw_flat(out.text, stack, frames) : draw_folded(out.text, stack, frames);
      if (!out.pace()) return;
    }
  }

 private:
  static constexpr size_t kNoStep = ~size_t{0};
  struct Step {
    Label label;
    size_t parent;
  };
  struct Stack {
    Weight weight;
    size_t last_step = kNoStep;
  };

  void draw_flat(std::string& out, const Stack& stack, std::span<const Label> frames) const {
    if (&stack != stacks_.data()) out += '\n';
    out += kMargin.substr(1);
    append_value(out, stack.weight, look_.whole_period, look_);
    for (const Label& frame : frames) {
      out += "\n                ";
      append_name(out, frame);
    }
    out += '\n';
  }

  void draw_folded(std::string& out, const Stack& stack, std::span<const Label> frames) const {
    append_value(out, stack.weight, look_.whole_period, look_);
    for (const Label& frame : frames) {
      out += &frame == frames.data() ? ' ' : ';';
      const auto start = static_cast<std::ptrdiff_t>(out.size());
      append_name(out, frame);
      std::replace(out.begin() + start, out.end(), ';', ':');
    }
    out += '\n';
  }

  const CallGraphLook& look_;
  std::vector<Step> steps_;
  std::vector<Stack> stacks_;
};

}  // namespace

void draw_call_graph(TextPart& out, const Table& table, const Table::Row& row, const CallGraphLook& look) {
  const Style style = *look.options.style;
  if (style == Style::None) return;
  if (style != Style::Fractal && row.total.period < period_at(look.options.threshold_percent, look.whole_period))
    return;
  CallTree tree = table.tree(row, *look.options.toward);
  if (style == Style::Fractal || style == Style::Graph) {
    TreeDrawing(out, tree, look).draw();
  } else {
    StackListing(tree, look).draw(out);
  }
  if (style != Style::Folded) out.text += '\n';
}

}  // namespace prof
