#include <algorithm>

#include "annotate/annotation.h"
#include "base/text.h"
#include "base/units.h"
#include "browser/view.h"

namespace prof {
namespace {

class CodeView : public BrowserView {
 public:
  CodeView(BrowserScope& scope, const Annotator& annotator, FunctionId function)
      : scope_(scope), annotator_(annotator), name_(scope.names().of(function)), binary_(scope.binary_of(function)) {
    catch_up();
    go_to_hot(0);
  }

  ScreenLines draw(size_t width, size_t height) override {
    catch_up();
    ScreenLines lines;
    if (height > 1) {
      lines.emplace_back(width).add_share(code_.weight.period, scope_.whole_period());
      lines.back().add(fmt::format(" self, {} in {}: ", count_of(code_.weight.samples, "sample"), binary_));
      lines.back().add_cell(name_.shown, width, Ink::Strong);
    }
    for (const Notice& notice : code_.notices) {
      for (const std::string& text : wrap_text(one_paragraph(notice), width - 1)) {
        if (lines.size() < height / 2) lines.emplace_back(width).add(" " + text, Ink::Warning);
      }
    }
    const size_t rows = height - lines.size();
    if (std::exchange(centre_, false)) cursor_.top = cursor_.at - std::min(cursor_.at, rows / 2);
    const size_t end = cursor_.show(items_.size(), rows);
    const std::optional<size_t> target = jump_target();
    for (size_t index = cursor_.top; index < end; ++index) {
      ScreenLine& line = lines.emplace_back(width);
      draw_item(line, items_[index], target ? arrow(index, *target) : "  ");
      if (index == cursor_.at) line.select();
    }
    return lines;
  }

  bool press(int key) override {
    catch_up();
    switch (key) {
      case 'H':
        go_to_hot(0);
        return true;
      case kKeyTab:
      case kKeyBackTab:
        go_to_hot(key == kKeyTab ? 1 : -1);
        return true;
      case kKeyEnter:
      case kKeyRight:
        if (const auto target = jump_target()) go_to(*target);
        return true;
      case 's':
        with_source_ = !with_source_;
        break;
      case 'o':
        with_addresses_ = !with_addresses_;
        break;
      case 't':
        with_samples_ = !with_samples_;
        break;
      case 'p':
        of_function_ = !of_function_;
        break;
      case 'I':
        options_.syntax = options_.syntax == AsmSyntax::Att ? AsmSyntax::Intel : AsmSyntax::Att;
        break;
      case 'n':
        find_next();
        return true;
      default:
        return cursor_.press(key, items_.size());
    }
    version_ = 0;
    return true;
  }

  std::string detail() override {
    catch_up();
    std::string text = of_function_ ? "Shares are of this function" : "Shares are of the event";
    const auto is_sampled = [](const Annotation::Instruction& one) { return one.weight.samples != 0; };
    if (std::ranges::none_of(code_.instructions, is_sampled)) return "";
    const Annotation::Instruction& instruction = code_.instructions[items_[cursor_.at].instruction];
    text += "; " + count_of(instruction.weight.samples, "sample");
    if (!code_.lines_only) text += fmt::format(" at {:#x}", instruction.address);
    if (instruction.inexact) text += ", some after its first byte";
    if (!instruction.source) return text;
    const Annotation::SourceLine& source = code_.lines[*instruction.source];
    if (source.line != 0)
      text += fmt::format("; {} in all of {}:{}", share_text(source.weight.period, whole()), source.file, source.line);
    return text;
  }

  std::string hints() const override {
    return code_.lines_only ? "Tab next hottest,/ search,Esc back"
                            : "Tab next hottest,Enter follow jump,s source,/ search,Esc back";
  }

 private:
  struct Item {
    size_t instruction = 0;
    bool is_source = false;  // the line above it
  };

  u64 whole() { return of_function_ ? code_.weight.period : scope_.whole_period(); }

  Annotation annotate() {
    const Subject subject{scope_.name_like(name_.full, name_.in_kernel), binary_};
    const std::optional<FunctionId> function = scope_.function_of(subject);
    if (!function) return {.notices = {{"this function has no samples now"}}};
    if (scope_.zooms().empty()) return annotator_.annotate(scope_.profile(), scope_.event(), *function, options_);
    Profile zoomed = scope_.profile();
    zoomed.entries.clear();
    for (const u32 index : scope_.entries()) zoomed.entries.push_back(scope_.profile().entries[index]);
    return annotator_.annotate(zoomed, scope_.event(), *function, options_);
  }

  // A row adds up the functions of one name, as of several builds, and only one of them is listed.
  void mention_namesakes() {
    const Profile& all = scope_.profile();
    const FunctionName* name = scope_.name_like(name_.full, name_.in_kernel);
    std::vector<bool> namesake(all.functions.size());
    for (FunctionId id = 0; id < namesake.size(); ++id)
      namesake[id] = &scope_.names().of(id) == name && scope_.binary_of(id) == binary_;
    if (std::count(namesake.begin(), namesake.end(), true) < 2) return;
    u64 samples = 0;
    for (const u32 index : scope_.entries()) {
      const Profile::Entry& entry = all.entries[index];
      if (namesake[all.function_at(all.locations_of(entry.stack)[0])]) samples += entry.weight.samples;
    }
    if (samples <= code_.weight.samples) return;
    code_.notices.push_back({fmt::format("other builds or copies of this function have {} more",
                                         count_of(samples - code_.weight.samples, "sample")),
                             "zoom into a process, or run prof annotate, which lists each"});
  }

  void catch_up() {
    if (version_ == scope_.version()) return;
    version_ = scope_.version();
    const Item chosen = items_.empty() ? Item() : items_[cursor_.at];
    const u64 address = items_.empty() ? 0 : code_.instructions[chosen.instruction].address;
    const size_t on_screen = cursor_.at - std::min(cursor_.at, cursor_.top);
    code_ = annotate();
    mention_namesakes();
    items_.clear();
    cursor_.at = 0;
    for (size_t index = 0; index < code_.instructions.size(); ++index) {
      const Annotation::Instruction& instruction = code_.instructions[index];
      const bool has_heading = with_source_ && !code_.lines_only && instruction.source &&
                               (index == 0 || instruction.source != code_.instructions[index - 1].source);
      if (instruction.address == address) cursor_.at = items_.size() + (has_heading && !chosen.is_source ? 1 : 0);
      if (has_heading) items_.push_back({index, true});
      items_.push_back({index});
    }
    cursor_.top = cursor_.at - std::min(cursor_.at, on_screen);
    if (std::exchange(search_, scope_.search()) != scope_.search() && !items_.empty() && !is_match(items_[cursor_.at]))
      find_next();
  }

  void go_to(size_t index) {
    cursor_.at = index;
    centre_ = index < cursor_.top || index >= cursor_.top + cursor_.height;
  }

  // `step` places on from the cursor in the order of weight, or to the hottest.
  void go_to_hot(int step) {
    const auto period = [this](size_t index) { return code_.instructions[items_[index].instruction].weight.period; };
    std::vector<size_t> hot;
    for (size_t index = 0; index < items_.size(); ++index) {
      if (!items_[index].is_source && period(index) > 0) hot.push_back(index);
    }
    if (hot.empty()) return;
    std::stable_sort(hot.begin(), hot.end(), [&](size_t a, size_t b) { return period(a) > period(b); });
    const size_t rank = std::find(hot.begin(), hot.end(), cursor_.at) - hot.begin();
    go_to(step == 0 || rank == hot.size() ? hot[0] : hot[(rank + hot.size() + step) % hot.size()]);
  }

  bool is_match(const Item& item) const { return !search_.empty() && matches_search(text_of(item), search_); }

  void find_next() {
    for (size_t step = 1; step <= items_.size(); ++step) {
      const size_t index = (cursor_.at + step) % items_.size();
      if (is_match(items_[index])) return go_to(index);
    }
  }

  std::optional<size_t> jump_target() const {
    if (items_.empty() || items_[cursor_.at].is_source) return std::nullopt;
    const std::optional<u64> target = code_.instructions[items_[cursor_.at].instruction].target;
    for (size_t index = 0; target && index < items_.size(); ++index) {
      if (!items_[index].is_source && code_.instructions[items_[index].instruction].address == *target) return index;
    }
    return std::nullopt;
  }

  std::string_view arrow(size_t index, size_t target) const {
    const auto [first, last] = std::minmax(cursor_.at, target);
    if (index == target) return index == first ? glyph("┌▸", "+>") : glyph("└▸", "+>");
    if (index == cursor_.at) return index == first ? glyph("┌─", "+-") : glyph("└─", "+-");
    return index > first && index < last ? glyph("│ ", "| ") : "  ";
  }

  std::string text_of(const Item& item) const {
    const Annotation::Instruction& instruction = code_.instructions[item.instruction];
    if (code_.lines_only) {
      const Annotation::SourceLine& line = code_.lines[*instruction.source];
      std::string text = line.text.value_or(line.line == 0 ? "(no source line)" : "");
      std::ranges::replace(text, '\t', ' ');
      return (line.doubtful ? "? " : "") + text;
    }
    if (!item.is_source) {
      if (instruction.mnemonic.empty()) return to_hex(instruction.bytes);
      const std::string target = instruction.target_name.empty() ? "" : " <" + instruction.target_name + ">";
      if (instruction.target >= code_.start && instruction.target <= code_.instructions.back().address)
        return fmt::format("{:<7} {}", instruction.mnemonic, address_text(*instruction.target));
      return fmt::format("{:<7} {}{}", instruction.mnemonic, instruction.operands, target);
    }
    const Annotation::SourceLine& source = code_.lines[*instruction.source];
    std::string text = source.line == 0 ? "" : fmt::format("{}:{}  ", base_name(source.file), source.line);
    if (source.text) text += fmt::format("{}{}  ", trim(*source.text), source.doubtful ? "  (may have changed)" : "");
    std::replace(text.begin(), text.end(), '\t', ' ');
    return source.inlined.empty() ? text : fmt::format("{}(inlined {})", text, bare_name(source.inlined[0]));
  }

  std::string address_text(u64 address) const {
    if (code_.lines_only) return std::to_string(code_.lines[address].line);
    return with_addresses_ || address < code_.start ? fmt::format("{:x}", address)
                                                    : fmt::format("+{:x}", address - code_.start);
  }

  void draw_item(ScreenLine& line, const Item& item, std::string_view arrow) {
    const Annotation::Instruction& instruction = code_.instructions[item.instruction];
    const size_t address_width = 2 + address_text(code_.instructions.back().address).size();
    if (item.is_source || instruction.weight.samples == 0) {
      line.pad_to(ScreenLine::kShareColumns);
    } else if (with_samples_) {
      line.add_right(std::to_string(instruction.weight.samples), ScreenLine::kShareColumns);
    } else {
      line.add_share(instruction.weight.period, whole());
    }
    line.add_right(item.is_source ? "" : address_text(instruction.address), address_width,
                   instruction.is_target ? Ink::Strong : Ink::Faint);
    line.add(" ").add(arrow, Ink::Strong).add(item.is_source ? "" : "  ");
    line.add(text_of(item), is_match(item) ? Ink::MatchedBox : item.is_source ? Ink::Accent : Ink::Plain);
  }

  BrowserScope& scope_;
  const Annotator& annotator_;
  const FunctionName name_;
  const std::string binary_;
  u64 version_ = 0;
  AnnotateOptions options_;
  Annotation code_;
  std::vector<Item> items_;
  ListCursor cursor_;
  std::string search_;
  bool centre_ = false;
  bool with_source_ = true;
  bool with_addresses_ = false;
  bool with_samples_ = false;
  bool of_function_ = true;
};

}  // namespace

std::unique_ptr<BrowserView> make_code_view(BrowserScope& scope, const Annotator& annotator, FunctionId function) {
  return std::make_unique<CodeView>(scope, annotator, function);
}

}  // namespace prof
