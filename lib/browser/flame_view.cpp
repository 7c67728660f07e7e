#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "browser/kept_tree.h"
#include "browser/view.h"

namespace prof {
namespace {

class FlameView : public BrowserView {
 public:
  explicit FlameView(BrowserScope& scope) : scope_(scope) {}

  ScreenLines draw(size_t width, size_t height) override {
    catch_up();
    width_ = width;
    ScreenLines lines;
    if (height > 1) lines.push_back(legend(width));
    if (scope_.entries().empty()) {
      lines.emplace_back(width).add("  No samples");
      return lines;
    }
    const std::vector<Branch*> path = resolve(chosen_);
    cursor_.at = path.size() - 1;
    const size_t rows = height - lines.size();
    // Two levels show beyond the cursor, where there is room.
    if (rows > 4) cursor_.top = std::max(cursor_.top + rows, cursor_.at + 3) - rows;
    const size_t end = cursor_.show(cursor_.at + rows, rows);
    const std::vector<Level> levels = lay_out(end);
    for (size_t depth = cursor_.top; depth < levels.size(); ++depth) {
      ScreenLine& line = lines.emplace_back(width);
      for (const Box& box : levels[depth]) draw_box(line, box, box.branch == path.back());
    }
    return lines;
  }

  bool press(int key) override {
    catch_up();
    std::vector<Branch*> path = resolve(chosen_);
    Branch* branch = path.back();
    switch (key) {
      case kKeyUp:
      case kKeyPageUp:
        for (size_t left = key == kKeyUp ? 1 : cursor_.height; left > 0 && branch->parent; --left)
          branch = branch->parent;
        break;
      case kKeyDown:
      case kKeyPageDown:
      case ' ':
        for (size_t left = key == kKeyDown ? 1 : cursor_.height, depth = path.size(); left > 0; --left)
          branch = below(*branch, depth++);
        break;
      case kKeyLeft:
      case kKeyRight:
        branch = beside(*branch, path.size() - 1, key == kKeyRight);
        break;
      case kKeyHome:
        branch = path.front();
        break;
      case kKeyEnter:
        zoomed_ = chosen_ = path_to(branch);
        return true;
      case kKeyEscape:
        return !std::exchange(zoomed_, {}).empty();
      case 'n':
        branch = next_match(*branch);
        break;
      case 'c':
        inverted_ = !inverted_;
        chosen_ = zoomed_ = {};
        samples_.reset();
        version_ = 0;
        return true;
      default:
        return false;
    }
    chosen_ = path_to(branch);
    return true;
  }

  std::string detail() override {
    catch_up();
    Branch& branch = *resolve(chosen_).back();
    const Weight weight = branch.node.weight;
    tree_->children(branch);
    return fmt::format(
        "{}, {}{}: {}", share_text(weight.period, scope_.whole_period()), count_of(weight.samples, "sample"),
        inverted_ ? "" : fmt::format(", {} self", share_text(branch.ended.period, scope_.whole_period())),
        branch.node.name ? branch.node.name->full : "all");
  }

  Subject subject() override {
    catch_up();
    return {.function = resolve(chosen_).back()->node.name, .entries = scope_.entries()};
  }

  std::string hints() const override { return "Enter zoom,Esc back,/ search,n next match,c invert,a annotate,v table"; }

 private:
  using Branch = KeptTree::Branch;
  struct Box {
    Branch* branch;
    u64 before;  // the period to its left
    size_t start;
    size_t end;
  };
  using Level = std::vector<Box>;

  void catch_up() {
    if (version_ == scope_.version()) return;
    version_ = scope_.version();
    if (!scope_.search().empty()) matched_ = scope_.matched_weight();
    if (samples_ == scope_.samples_identity()) return;
    samples_ = scope_.samples_identity();
    const Profile& profile = scope_.profile();
    scope_.expect_delay(scope_.entries().size());
    // In the order in which stacks are stored, each level is one pass through memory.
    std::vector<Weight> by_stack(profile.stacks.size());
    for (const u32 index : scope_.entries()) by_stack[profile.entries[index].stack] += profile.entries[index].weight;
    CallTree tree({profile, scope_.names()});
    const Toward toward = inverted_ ? Toward::Callers : Toward::Callees;
    for (StackId stack = 0; stack < by_stack.size(); ++stack) {
      if (by_stack[stack] != Weight()) tree.add({profile, stack, toward}, by_stack[stack]);
    }
    tree_.emplace(std::move(tree), 0);
  }

  // From the root, as far as this snapshot has it.
  std::vector<Branch*> resolve(std::span<const PlaceId> ids) {
    std::vector<Branch*> path{&tree_->root()};
    for (const PlaceId id : ids) {
      const std::span<Branch> children = tree_->children(*path.back());
      const auto found =
          std::find_if(children.begin(), children.end(), [id](const Branch& child) { return child.id == id; });
      if (found == children.end()) break;
      path.push_back(&*found);
    }
    return path;
  }

  static std::vector<PlaceId> path_to(const Branch* branch) {
    std::vector<PlaceId> ids;
    for (; branch->parent; branch = branch->parent) ids.push_back(branch->id);
    std::reverse(ids.begin(), ids.end());
    return ids;
  }

  // The zoomed box and those above it fill the width. A box under half a column is left out, with all below it.
  std::vector<Level> lay_out(size_t depth) {
    std::vector<Level> levels;
    const std::vector<Branch*> zoomed = resolve(zoomed_);
    levels.reserve(zoomed.size());
    for (Branch* branch : zoomed) levels.push_back({{branch, 0, 0, width_}});
    const double scale =
        static_cast<double>(width_) / static_cast<double>(std::max<u64>(zoomed.back()->node.weight.period, 1));
    const auto column = [scale](u64 period) {
      return static_cast<size_t>(std::lround(static_cast<double>(period) * scale));
    };
    while (levels.size() < depth && !levels.back().empty()) {
      Level level;
      for (const Box& parent : levels.back()) {
        u64 before = parent.before;
        for (Branch& child : tree_->children(*parent.branch)) {
          if (column(child.node.weight.period) == 0) break;
          const Box box{&child, before, column(before), column(before + child.node.weight.period)};
          if (box.end > box.start) level.push_back(box);
          before += child.node.weight.period;
        }
      }
      levels.push_back(std::move(level));
    }
    levels.resize(depth);
    return levels;
  }

  // The heaviest child, even if it is too narrow to draw: Enter then makes it wide.
  Branch* below(Branch& branch, size_t depth) {
    const std::vector<Branch*> zoomed = resolve(zoomed_);
    if (depth < zoomed.size()) return zoomed[depth];
    const std::span<Branch> children = tree_->children(branch);
    return children.empty() ? &branch : children.data();
  }

  Branch* beside(Branch& branch, size_t depth, bool right) {
    const Level level = lay_out(depth + 1).back();
    const auto at = std::find_if(level.begin(), level.end(), [&](const Box& box) { return box.branch == &branch; });
    if (at != level.end() && at != (right ? level.end() - 1 : level.begin())) return at[right ? 1 : -1].branch;
    if (depth <= zoomed_.size()) return &branch;
    const std::span<Branch> siblings = branch.parent->children;
    return &branch == (right ? &siblings.back() : &siblings.front()) ? &branch : &branch + (right ? 1 : -1);
  }

  bool is_match(const Branch& branch) const {
    return !scope_.search().empty() && branch.node.name && matches_search(branch.node.name->shown, scope_.search());
  }

  // Among the boxes that are wide enough to draw, level by level.
  Branch* next_match(Branch& from) {
    constexpr size_t kDeepest = 4096;
    Branch* first = nullptr;
    bool passed = false;
    for (const Level& level : lay_out(kDeepest)) {
      for (const Box& box : level) {
        if (is_match(*box.branch) && passed) return box.branch;
        if (is_match(*box.branch) && !first) first = box.branch;
        passed |= box.branch == &from;
      }
    }
    return first ? first : &from;
  }

  Ink ink_of(const Branch& branch) const {
    const FunctionName* name = branch.node.name;
    if (is_match(branch)) return Ink::MatchedBox;
    if (!name || name == &kCutName) return Ink::OtherBox;
    if (branch.node.inlined) return Ink::InlinedBox;
    const PlaceId shade = place_under(0, name->full, 0);
    if (name->in_kernel) return shade % 2 == 0 ? Ink::KernelBox : Ink::KernelBox2;
    return std::array{Ink::UserBox, Ink::UserBox2, Ink::UserBox3}[shade % 3];
  }

  void draw_box(ScreenLine& line, const Box& box, bool chosen) {
    const Ink ink = chosen ? Ink::ChosenBox : ink_of(*box.branch);
    const size_t room = box.end - box.start - 1;
    std::string text = room < 3 ? "" : box.branch->label();
    const std::string share = share_text(box.branch->node.weight.period, scope_.whole_period());
    if (columns_of(text) + share.size() + 1 <= room) text += " " + share;
    // Of a name that does not fit, the outer scopes say least.
    for (size_t scope_end = text.find("::"); columns_of(text) > room && scope_end < text.find_first_of("<(");
         scope_end = text.find("::"))
      text.erase(0, scope_end + 2);
    line.pad_to(box.start).add(glyph("▏", "|"), ink).add_cell(text, room, ink);
  }

  ScreenLine legend(size_t width) {
    ScreenLine line(width);
    line.add(inverted_ ? " Flame, callers below callees  " : " Flame, callees below callers  ", Ink::Strong);
    if (!scope_.search().empty())
      line.add(fmt::format(" {} matched ", share_text(matched_.period, scope_.whole_period())), Ink::MatchedBox)
          .add(" ");
    line.add(" user ", Ink::UserBox)
        .add(" ")
        .add(" kernel ", Ink::KernelBox)
        .add(" ")
        .add(" inlined ", Ink::InlinedBox);
    return line;
  }

  BrowserScope& scope_;
  u64 version_ = 0;
  std::shared_ptr<const void> samples_;
  std::optional<KeptTree> tree_;
  bool inverted_ = false;
  Weight matched_;
  std::vector<PlaceId> zoomed_;  // these two are paths from the root
  std::vector<PlaceId> chosen_;
  ListCursor cursor_;  // over levels
  size_t width_ = 1;
};

}  // namespace

std::unique_ptr<BrowserView> make_flame_view(BrowserScope& scope) { return std::make_unique<FlameView>(scope); }

}  // namespace prof
