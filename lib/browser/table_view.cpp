#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "base/units.h"
#include "browser/kept_tree.h"
#include "browser/view.h"
#include "profile/thread_times.h"

namespace prof {
namespace {

class TableView : public BrowserView {
 public:
  explicit TableView(BrowserScope& scope) : scope_(scope) {}

  ScreenLines draw(size_t width, size_t height) override {
    catch_up();
    ScreenLines lines;
    fit_columns(width);
    if (height > 1) lines.push_back(headings(width));
    const size_t end = cursor_.show(items_.size(), height - lines.size());
    if (items_.empty()) {
      if (height > 0) lines.emplace_back(width).add(scope_.entries().empty() ? "  No samples" : "  No row matches");
      return lines;
    }
    // A deep tree slides left, to keep the cursor's name in sight.
    const size_t depth = items_[cursor_.at].depth;
    const size_t hidden_depth = depth - std::min(depth, width / 6);
    for (size_t index = cursor_.top; index < end; ++index) {
      ScreenLine& line = lines.emplace_back(width);
      items_[index].depth == 0 ? draw_row(line, items_[index]) : draw_branch(line, items_[index], hidden_depth);
      if (index == cursor_.at) line.select();
    }
    return lines;
  }

  bool press(int key) override {
    catch_up();
    if (items_.empty()) return false;
    const size_t head = head_of(cursor_.at);
    const Item item = items_[head];
    const bool is_open = open_.contains(item.id);
    if (key == kKeyEnter || key == '+' || key == 'e') {
      cursor_.at = head;
      if (is_open) {
        open_.erase(item.id);
      } else {
        key == 'e' ? open_below(item) : open(item);
      }
    } else if (key == kKeyRight) {
      is_open ? static_cast<void>(cursor_.press(kKeyDown, items_.size())) : open(item);
    } else if (key == kKeyLeft) {
      cursor_.at = is_open ? head : parent_of(head);
      open_.erase(item.id);
    } else if (key == 'E') {
      scope_.expect_delay(scope_.entries().size());
      for (const Item& row : items_) {
        if (row.depth == 0 && row.weight.period >= period_at(kOpenedPercent, scope_.weight().period)) open(row);
      }
    } else if (key == 'C') {
      while (items_[cursor_.at].depth > 0) --cursor_.at;
      open_.clear();
    } else {
      if (!cursor_.press(key, items_.size())) return false;
      remember_cursor();
      if (key == kKeyHome) chosen_.clear();
      return true;
    }
    remember_cursor();
    list_items();
    return true;
  }

  std::string detail() override {
    catch_up();
    if (items_.empty()) return {};
    const Item& item = items_[cursor_.at];
    std::string text = count_of(item.weight.samples, "sample");
    if (item.depth > 0)
      text += fmt::format(", {} of the branch above",
                          share_text(item.weight.period, items_[parent_of(head_of(cursor_.at))].weight.period));
    const FunctionName* name = item.branch ? item.branch->node.name : nullptr;
    const Cell* symbol = item.depth == 0 ? cell_of(*item.row, "sym") : nullptr;
    return name || symbol ? fmt::format("{}: {}", text, name ? name->full : symbol->name) : text;
  }

  Subject subject() override {
    catch_up();
    if (items_.empty()) return {};
    const Item& item = items_[cursor_.at];
    Subject subject{.function = item.branch ? item.branch->node.name : nullptr, .entries = item.row->entries};
    if (item.depth > 0) return subject;
    if (chosen_.empty()) remember_cursor();
    if (const Cell* binary = cell_of(*item.row, "dso")) subject.binary = binary->name;
    if (const Cell* symbol = cell_of(*item.row, "sym"))
      subject.function = scope_.name_like(symbol->name, symbol->in_kernel == true);
    return subject;
  }

  std::string hints() const override {
    return fmt::format("Enter open,/ search,v flame,a annotate,s {},c {},t thread,d library,g cgroup,m menu,q quit",
                       grouping().children ? "self" : "total", toward_ == Toward::Callers ? "callees" : "callers");
  }

 private:
  using Branch = KeptTree::Branch;
  static constexpr double kOpenedPercent = 1;

  // A line. An open branch lists the frames that all its stacks go on to, and then the branches where they part.
  struct Item {
    const Table::Row* row = nullptr;
    Branch* branch = nullptr;
    PlaceId id = 0;
    Weight weight;
    u32 depth = 0;
    bool follows = false;      // it has all the weight of the line above
    const char* rest = "";     // names a line that is no function
    Branch* folded = nullptr;  // whose light children it stands for
  };
  struct Figure {
    std::string_view heading;
    u64 Weight::*field;
  };

  const Grouping& grouping() const { return scope_.options().grouping; }
  u64 least_period() { return period_at(scope_.options().percent_limit, scope_.whole_period()); }

  // A long tail of children is folded into one line, which opens.
  static u64 least_unfolded(const Branch& branch) {
    constexpr size_t kFewChildren = 6;
    return branch.children.size() <= kFewChildren ? 0 : period_at(0.5, branch.node.weight.period);
  }

  const Cell* cell_of(const Table::Row& row, std::string_view key_name) const {
    for (size_t key = 0; key < table_->keys().size(); ++key) {
      if (table_->keys()[key]->name == key_name) return &table_->cell(row, key);
    }
    return nullptr;
  }

  // With totals, a stack that touches the library brings its other frames along. Their rows would be partial.
  bool is_listed(const Table::Row& row) const {
    for (const Zoom& zoom : scope_.zooms()) {
      const Cell* binary = zoom.kind == Zoom::Kind::Binary ? cell_of(row, "dso") : nullptr;
      const Cell* symbol = zoom.kind == Zoom::Kind::Kernel ? cell_of(row, "sym") : nullptr;
      if ((binary && binary->name != zoom.name) || (symbol && symbol->in_kernel == false)) return false;
    }
    if (const Cell* symbol = cell_of(row, "sym")) return matches_search(symbol->shown, scope_.search());
    for (size_t key = 0; key < table_->keys().size(); ++key) {
      if (matches_search(table_->cell(row, key).shown, scope_.search())) return true;
    }
    return false;
  }

  void catch_up() {
    if (version_ == scope_.version()) return;
    version_ = scope_.version();
    const std::shared_ptr<const Table> table = scope_.table();
    if (table != table_ || toward_ != scope_.options().toward) trees_.clear();
    table_ = table;
    toward_ = scope_.options().toward;
    rows_.clear();
    for (const Table::Row& row : table_->rows_reaching(least_period())) {
      if (!is_listed(row)) continue;
      PlaceId id = 0;
      for (size_t key = 0; key < table_->keys().size(); ++key) {
        const Cell& cell = table_->cell(row, key);
        id =
            place_under(id, cell.name, cell.number.value_or(0) * 4 + cell.in_kernel.value_or(false) * 2 + cell.inlined);
      }
      rows_.push_back({.row = &row, .id = id, .weight = row.total});
    }
    std::stable_partition(rows_.begin(), rows_.end(),
                          [&](const Item& item) { return !is_mostly_idle(scope_.profile(), item.row->entries); });
    if (std::exchange(search_, scope_.search()) != scope_.search() && !search_.empty()) chosen_.clear();
    list_items();
  }

  // A function's callers start at the function, and not at what was inlined in it, which would split them up.
  CallTree call_tree(const Table::Row& row) const {
    scope_.expect_delay(row.entries.size());
    if (grouping().children || toward_ == Toward::Callees || needs_lines(table_->keys()))
      return table_->tree(row, toward_);
    const Profile& profile = scope_.profile();
    CallTree tree({profile, scope_.names()});
    for (const u32 index : row.entries) {
      const Profile::Entry& entry = profile.entries[index];
      const u32 frames = profile.locations[profile.locations_of(entry.stack)[0]].frame_count;
      tree.add({profile, entry.stack, toward_, StackPosition{0, frames - 1}}, entry.weight);
    }
    return tree;
  }

  KeptTree& tree_of(const Item& item) {
    const auto found = trees_.find(item.row);
    if (found != trees_.end()) return found->second;
    return trees_.try_emplace(item.row, call_tree(*item.row), place_under(item.id, "", static_cast<u64>(toward_)))
        .first->second;
  }

  // A row stands for its own function's frame.
  Branch& branch_of(const Item& item) {
    if (item.branch) return *item.branch;
    KeptTree& tree = tree_of(item);
    const Cell* symbol = cell_of(*item.row, "sym");
    Branch* first = tree.heir(tree.root());
    return first && symbol && first->node.name->full == symbol->name ? *first : tree.root();
  }

  bool can_open(const Item& item) {
    if (item.depth == 0) return table_->has_stacks() || has_more_than_function();
    return item.folded || (item.branch && !item.follows && !tree_of(item).children(*item.branch).empty());
  }
  bool has_more_than_function() const { return !has_sort_key(table_->keys(), "sym"); }

  void open(const Item& item) {
    if (can_open(item)) open_.insert(item.id);
  }

  void open_below(const Item& item) {
    if (!can_open(item)) return;
    open(item);
    if (item.folded) return;
    KeptTree& tree = tree_of(item);
    const u64 least = period_at(5 * kOpenedPercent, item.weight.period);
    for (std::vector<Branch*> waiting{&branch_of(item)}; !waiting.empty();) {
      Branch& branch = *waiting.back();
      waiting.pop_back();
      for (Branch& child : tree.children(branch)) {
        if (child.node.weight.period < least || tree.children(child).empty()) continue;
        if (!tree.heir(branch)) open_.insert(child.id);
        waiting.push_back(&child);
      }
    }
  }

  // Lists the frames that follow an open item, and puts its branches to wait.
  void unfold(const Item& item, std::vector<Item>& waiting) {
    if (item.folded) {
      for (auto child = item.folded->children.rbegin(); child != item.folded->children.rend(); ++child) {
        const Weight weight = child->node.weight;
        if (weight.period >= least_period() && weight.period < least_unfolded(*item.folded))
          waiting.push_back({item.row, &*child, child->id, weight, item.depth + 1});
      }
      return;
    }
    KeptTree& tree = tree_of(item);
    Branch* last = &branch_of(item);
    while (Branch* next = tree.heir(*last)) {
      items_.push_back({item.row, next, next->id, item.weight, std::max(item.depth, 1U), true});
      last = next;
    }
    const std::span<Branch> children = tree.children(*last);
    if (children.empty() && last != &branch_of(item)) return;
    const size_t before = waiting.size();
    const u64 least = std::max(least_period(), least_unfolded(*last));
    Weight light;
    for (Branch& child : children) {
      if (child.node.weight.period >= least) {
        waiting.push_back({item.row, &child, child.id, child.node.weight, item.depth + 1});
      } else {
        light += child.node.weight;
      }
    }
    const auto add_rest = [&](Weight weight, const char* rest) {
      if (weight != Weight())
        waiting.push_back({item.row, nullptr, place_under(last->id, rest, 4), weight, item.depth + 1, false, rest});
    };
    add_rest(last->ended, toward_ == Toward::Callers ? "[stack ends]" : "[self]");
    std::stable_sort(waiting.begin() + static_cast<std::ptrdiff_t>(before), waiting.end(),
                     [](const Item& a, const Item& b) { return a.weight.period > b.weight.period; });
    add_rest(light, "[...]");
    if (light != Weight() && least > least_period()) waiting.back().folded = last;
    std::reverse(waiting.begin() + static_cast<std::ptrdiff_t>(before), waiting.end());
  }

  void list_items() {
    items_.clear();
    for (std::vector<Item> waiting(rows_.rbegin(), rows_.rend()); !waiting.empty();) {
      const Item item = waiting.back();
      waiting.pop_back();
      items_.push_back(item);
      if (open_.contains(item.id) && can_open(item)) unfold(item, waiting);
    }
    const size_t on_screen = cursor_.at - std::min(cursor_.at, cursor_.top);
    cursor_.at = 0;
    for (const PlaceId id : chosen_) {
      const auto found = std::find_if(items_.begin(), items_.end(), [id](const Item& item) { return item.id == id; });
      if (found == items_.end()) continue;
      cursor_.at = found - items_.begin();
      break;
    }
    if (cursor_.at < cursor_.top || cursor_.at >= cursor_.top + cursor_.height)
      cursor_.top = cursor_.at < cursor_.height ? 0 : cursor_.at - std::min(cursor_.at, on_screen);
  }

  size_t head_of(size_t index) const {
    while (items_[index].follows) --index;
    return index;
  }

  size_t parent_of(size_t index) const {
    const u32 depth = items_[index].depth;
    while (depth > 0 && (items_[index].depth >= depth || items_[index].follows)) --index;
    return index;
  }

  void remember_cursor() {
    chosen_ = {items_[cursor_.at].id};
    for (size_t index = head_of(cursor_.at); chosen_.push_back(items_[index].id), items_[index].depth > 0;)
      index = parent_of(index);
  }

  std::vector<Figure> figures() const {
    std::vector<Figure> shown;
    if (scope_.options().show_samples) shown.push_back({"Samples", &Weight::samples});
    if (scope_.options().show_period) shown.push_back({"Period", &Weight::period});
    if (!rows_.empty() && scope_.profile().events[scope_.event()].exact) shown.push_back({"Calls", &Weight::calls});
    return shown;
  }
  size_t width_of(const Figure& figure) const {
    return 2 + std::max(figure.heading.size(), format_count(scope_.event_weight().*figure.field).size());
  }
  size_t figures_end() const {
    size_t end = ScreenLine::kShareColumns * (grouping().children ? 2 : 1);
    for (const Figure& figure : figures()) end += width_of(figure);
    return end;
  }

  // The function's column has first call on the room. In a narrow window the others shrink, and then go.
  void fit_columns(size_t width) {
    constexpr size_t kMeasuredRows = 300;
    constexpr size_t kNarrowest = 6;
    constexpr size_t kWantedByMain = 30;
    const SortKeys& keys = table_->keys();
    widths_.assign(keys.size(), 0);
    size_t main = keys.size() - 1;
    for (size_t key = 0; key < keys.size(); ++key) {
      if (keys[key]->name == "sym") main = key;
      widths_[key] = keys[key]->heading.size();
      for (const Item& item : std::span(rows_).first(std::min(rows_.size(), kMeasuredRows)))
        widths_[key] = std::max(widths_[key], columns_of(table_->cell(*item.row, key).shown));
    }
    const size_t room = width - std::min(width, figures_end() + 1 + 2 * keys.size());
    const size_t wanted = std::exchange(widths_[main], 0);
    const size_t for_others = room - std::min({room, wanted, std::max(kWantedByMain, room * 3 / 5)});
    const auto taken = [&] { return std::accumulate(widths_.begin(), widths_.end(), size_t{0}); };
    while (taken() > for_others) {
      size_t& widest = *std::max_element(widths_.begin(), widths_.end());
      widest = widest > kNarrowest ? widest - 1 : 0;
    }
    widths_[main] = main + 1 == keys.size() ? width : std::clamp<size_t>(room - taken(), 1, wanted);
  }

  ScreenLine headings(size_t width) const {
    ScreenLine line(width);
    if (grouping().children) line.add_right("Total", ScreenLine::kShareColumns, Ink::Strong);
    line.add_right("Self", ScreenLine::kShareColumns, Ink::Strong);
    for (const Figure& figure : figures()) line.add_right(figure.heading, width_of(figure), Ink::Strong);
    line.add("   ");
    for (size_t key = 0; key < widths_.size(); ++key) {
      if (widths_[key] > 0) line.add_cell(table_->keys()[key]->heading, widths_[key], Ink::Strong).add("  ");
    }
    return line;
  }

  std::string_view marker(const Item& item) {
    if (!can_open(item)) return "  ";
    return open_.contains(item.id) ? glyph("▾ ", "- ") : glyph("▸ ", "+ ");
  }

  void draw_row(ScreenLine& line, const Item& item) {
    if (grouping().children) line.add_share(item.row->total.period, scope_.whole_period());
    line.add_share(item.row->self.period, scope_.whole_period());
    for (const Figure& figure : figures()) line.add_right(format_count(item.row->self.*figure.field), width_of(figure));
    line.add(" ").add(marker(item), Ink::Accent);
    for (size_t key = 0; key < widths_.size(); ++key) {
      const Cell& cell = table_->cell(*item.row, key);
      if (widths_[key] > 0)
        line.add_cell(cell.shown, widths_[key], cell.in_kernel == true ? Ink::Kernel : Ink::Plain).add("  ");
    }
  }

  void draw_branch(ScreenLine& line, const Item& item, size_t hidden_depth) {
    line.pad_to(figures_end() + 1);
    for (size_t level = hidden_depth; level < item.depth && line.room() > 0; ++level)
      line.add(level == hidden_depth && level > 0 ? glyph("« ", "< ") : glyph("│ ", "| "), Ink::Faint);
    line.add(marker(item), Ink::Accent);
    item.follows ? line.add_cell("", ScreenLine::kShareColumns - 1)
                 : line.add_share(item.weight.period, scope_.whole_period(), ScreenLine::kShareColumns - 1);
    line.add(toward_ == Toward::Callers ? glyph(" ← ", " < ") : glyph(" → ", " > "), Ink::Faint);
    if (!item.branch) {
      line.add(item.rest, Ink::Faint);
      return;
    }
    line.add_cell(item.branch->label(), line.room(), item.branch->node.name->in_kernel ? Ink::Kernel : Ink::Plain);
  }

  BrowserScope& scope_;
  u64 version_ = 0;
  std::shared_ptr<const Table> table_;
  Toward toward_ = Toward::Callers;
  std::string search_;
  std::unordered_map<const Table::Row*, KeptTree> trees_;
  std::vector<Item> rows_;
  std::vector<Item> items_;
  std::vector<size_t> widths_;  // by key; 0 for one that is left out
  ListCursor cursor_;
  std::unordered_set<PlaceId> open_;
  std::vector<PlaceId> chosen_;  // the cursor's line, then those that it is under; none keeps it on the top row
};

}  // namespace

std::unique_ptr<BrowserView> make_table_view(BrowserScope& scope) { return std::make_unique<TableView>(scope); }

}  // namespace prof
