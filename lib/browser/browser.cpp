#include "browser/browser.h"

#include "samples/tracepoint_counter.h"

#include "annotate/annotation.h"
#include "browser/surround.h"
#include "browser/terminal.h"
#include "views/share.h"

namespace prof {
namespace {

class Browser {
 public:
  Browser(BrowserTerminal& terminal, BrowserSnapshot first, const BrowserOptions& options, SnapshotSource* live)
      : terminal_(terminal), live_(live), scope_(std::move(first), options, [this] { show_busy(); }) {}

  Result<std::optional<int>> run() {
    while (!leaving_) {
      draw();
      if (!live_) scope_.prepare_totals();
      const BrowserTerminal::Wake wake = terminal_.wait(live_ && !ended_ ? live_->descriptor() : -1);
      if (wake.signal) return wake.signal;
      // Keys come first, as they were meant for what is on the screen.
      for (std::optional<int> key; !leaving_ && (key = terminal_.next_key());) press(*key);
      if (wake.other_is_ready) {
        SnapshotSource::Update update = PROF_TRY(live_->take());
        if (update.snapshot) waiting_ = std::move(update.snapshot);
        ended_ = update.ended;
        leaving_ |= update.quit;
      }
      if (waiting_ && !paused_) scope_.replace(*std::exchange(waiting_, std::nullopt));
    }
    return std::nullopt;
  }

 private:
  struct Prompt {
    std::string label;
    std::string text;
    std::function<Status(const std::string&)> accept;
    bool as_typed = false;
  };

  BrowserView& main_view() { return code_ ? *code_ : in_flame_ ? *flame_ : *table_; }
  BrowserView& view() { return overlay_ ? *overlay_ : main_view(); }

  void show_busy() { terminal_.show_at_foot(ScreenLine(terminal_.width()).add(" Working...", Ink::Accent)); }

  void draw() {
    const size_t width = terminal_.width();
    const size_t height = terminal_.height();
    const bool speaks = prompt_ || !message_.empty();
    const size_t foot = height >= 10 ? 2 : height >= 5 || speaks ? 1 : 0;
    ScreenLines lines = draw_heading(scope_, paused_ ? "PAUSED" : ended_ ? "ENDED" : "", width, overlay_ ? 1 : height);
    const size_t body = height - std::min(height, lines.size() + foot);
    for (ScreenLine& line : view().draw(width, body)) lines.push_back(std::move(line));
    lines.resize(height - foot, ScreenLine(width));
    if (foot == 2) lines.emplace_back(width).add(" ").add_cell(view().detail(), width, Ink::Faint);
    if (prompt_) {
      lines.emplace_back(width).add(" " + prompt_->label, Ink::Accent).add(prompt_->text).add(" ", Ink::Bar);
    } else if (speaks) {
      lines.emplace_back(width).add(" " + message_, Ink::Warning);
    } else if (foot > 0) {
      lines.push_back(draw_hints(view().hints(), width));
    }
    terminal_.show(lines);
  }

  void press(int key) {
    message_.clear();
    if (prompt_) return type(key);
    if (overlay_) return press_in_overlay(key);
    if (key == kKeyEscape && !scope_.search().empty()) return scope_.set_search({});
    if (main_view().press(key) || press_anywhere(key)) return;
    if (!code_) return press_on_samples(key);
    if (key == kKeyEscape || key == kKeyLeft || key == 'q') {
      code_.reset();
      scope_.set_search(search_outside_code_);
    }
  }

  void press_in_overlay(int key) {
    std::unique_ptr<BrowserView> overlay = std::move(overlay_);  // a menu's choice may open the next
    const bool closes = key == kKeyEscape || key == kKeyEnter || key == kKeyLeft || key == 'q';
    if (overlay->press(key) || (!closes && key != '?' && key != 'i')) {
      overlay_ = std::move(overlay);
    } else if (!closes) {
      press_anywhere(key);
    }
  }

  void type(int key) {
    if (key == kKeyEnter || key == kKeyEscape || (prompt_->as_typed && key >= kKeyUp)) {
      const Prompt prompt = *std::exchange(prompt_, std::nullopt);
      if (key >= kKeyUp) return press(key);
      if (key == kKeyEscape && !prompt.as_typed) return;
      const Status accepted = prompt.accept(key == kKeyEnter ? prompt.text : "");
      if (!accepted) message_ = one_paragraph({accepted.error().message, accepted.error().remedy});
    } else if (edit_text(prompt_->text, key) && prompt_->as_typed) {
      static_cast<void>(prompt_->accept(prompt_->text));
    }
  }

  bool press_anywhere(int key) {
    if (key == '?' || key == 'h' || key == kKeyHelp) {
      overlay_ = make_page_view([this] { return keys_page(live_ != nullptr); });
    } else if (key == 'i') {
      overlay_ =
          make_page_view([this, selection = main_view().detail()] { return information_page(scope_, selection); });
    } else if (key == '/') {
      const auto search = [this](const std::string& text) -> Status {
        scope_.set_search(text);
        return {};
      };
      prompt_ = {"Search: ", "", search, true};
    } else if (key == 'f' && live_) {
      paused_ = !paused_;
    } else if (key == 'z' && live_ && !ended_) {
      live_->reset();
    } else {
      return false;
    }
    return true;
  }

  template <typename Change>
  void change_options(Change change) {
    BrowserOptions options = scope_.options();
    change(options);
    scope_.set_options(std::move(options));
  }

  void press_on_samples(int key) {
    constexpr std::string_view kZoomKeys = "tpgdTPGD";  // in the order of Zoom::Kind
    if (const size_t at = key < kKeyUp ? kZoomKeys.find(static_cast<char>(key)) : std::string_view::npos;
        at != std::string_view::npos)
      return zoom(static_cast<Zoom::Kind>(at % 4), at >= 4);
    switch (key) {
      case 'q':
        leaving_ = true;
        return;
      case kKeyEscape:
        if (scope_.zoom_out()) return;
        if (!std::exchange(in_flame_, false)) message_ = "q quits";
        return;
      case 'v':
        in_flame_ = !in_flame_;
        return;
      case 'a':
        return annotate();
      case 'k':
        if (!scope_.zoom_out(Zoom::Kind::Kernel)) scope_.zoom_in({Zoom::Kind::Kernel});
        return;
      case 'F':
        return scope_.toggle_relative();
      case kKeyTab:
      case kKeyBackTab:
        if (scope_.profile().events.size() < 2) message_ = "there is no other event";
        return scope_.step_event(key == kKeyTab ? 1 : -1);
      case 'V':
        return change_options([](BrowserOptions& options) { options.full_names = !options.full_names; });
      case 'm':
        return open_menu();
      default:
        if (!in_flame_) press_on_table(key);
    }
  }

  void press_on_table(int key) {
    if (key == 's') {
      table_->press(kKeyHome);
      change_options([](BrowserOptions& options) {
        options.grouping.children = !options.grouping.children;
        options.toward = options.grouping.children ? Toward::Callees : Toward::Callers;
      });
    } else if (key == 'c') {
      // A row's own samples have no callees.
      table_->subject();
      change_options([](BrowserOptions& options) {
        options.toward = options.toward == Toward::Callers ? Toward::Callees : Toward::Callers;
        options.grouping.children |= options.toward == Toward::Callees;
      });
    } else if (key == 'n') {
      change_options([](BrowserOptions& options) { options.show_samples = !options.show_samples; });
    } else if (key == 'o') {
      prompt_ = {"Group by (comm,pid,tid,dso,sym,cgroup,state): ", "",
                 [this](const std::string& text) { return group_by(text); }};
    } else if (key == 'L') {
      prompt_ = {"Leave out what is under (percent): ", "", [this](const std::string& text) -> Status {
                   const double limit = text.empty() ? 0 : PROF_TRY(parse_percentage(text));
                   change_options([limit](BrowserOptions& options) { options.percent_limit = limit; });
                   return {};
                 }};
    }
  }

  Status group_by(const std::string& text) {
    const Recording* recording = scope_.options().recording;
    const auto tracepoints = recording ? tracepoints_of(*recording) : std::vector<TracepointFields>();
    const SortKeys keys = text.empty() ? first_keys_ : PROF_TRY(parse_sort_keys_with(text, tracepoints));
    for (const TraceField& field : needed_fields(keys)) {
      const bool is_plain = field.field != kWholeTrace && !field.field.ends_with(kRawSuffix);
      if (std::ranges::count(needed_fields(first_keys_), field) == 0 &&
          !(is_plain && has_sort_key(first_keys_, "trace_fields")))
        return fail("a tracepoint's fields are read only when asked for", "start again with --sort " + text);
    }
    if ((needs_lines(keys) && !needs_lines(first_keys_)) ||
        (has_sort_key(keys, "cpu") && !has_sort_key(first_keys_, "cpu")))
      return fail("CPUs and source lines are read only when asked for", "start again with --sort " + text);
    change_options([&keys](BrowserOptions& options) { options.grouping.keys = keys; });
    return {};
  }

  void zoom(Zoom::Kind kind, bool among_all) {
    if (scope_.zoom_out(kind) && !among_all) return;
    const Subject subject = among_all ? Subject{.entries = scope_.entries()} : main_view().subject();
    if (kind == Zoom::Kind::Binary) {
      if (const auto function = scope_.function_of(subject))
        return scope_.zoom_in({kind, 0, scope_.binary_of(*function)});
      if (!subject.binary.empty()) return scope_.zoom_in({kind, 0, subject.binary});
    }
    const std::vector<std::pair<Zoom, Weight>> found = scope_.zooms_among(kind, subject.entries);
    if (found.empty()) return;
    if (found.size() == 1 && kind == Zoom::Kind::Cgroup && found[0].first.name.empty()) {
      message_ = "these samples do not say which cgroup they are from; sample with --all-cgroups";
    } else if (found.size() == 1 && !among_all) {
      scope_.zoom_in(found[0].first);
    } else {
      std::vector<MenuItem> items;
      items.reserve(found.size());
      for (const auto& choice : found) {
        items.push_back(
            {fmt::format("{:>7}  {}", share_text(choice.second.period, scope_.whole_period()), choice.first.label()),
             [this, zoom = choice.first] { scope_.zoom_in(zoom); }});
      }
      const bool of_row = subject.entries.size() != scope_.entries().size();
      overlay_ = make_menu_view(of_row ? "Zoom into (with its share in this row)" : "Zoom into", std::move(items));
    }
  }

  void annotate() {
    const Subject subject = main_view().subject();
    const std::optional<FunctionId> function = scope_.function_of(subject);
    if (!function) {
      message_ = "choose a function to annotate";
    } else if (!scope_.has_own_code(*function)) {
      message_ = "this function is inlined: annotate the one that it was inlined in";
    } else {
      show_busy();
      const BrowserOptions& options = scope_.options();
      if (!annotator_) {
        options.recording ? annotator_.emplace(options.symbols, *options.recording)
                          : annotator_.emplace(options.symbols, options.machine);
      }
      search_outside_code_ = scope_.search();
      scope_.set_search({});
      code_ = make_code_view(scope_, *annotator_, *function);
    }
  }

  void open_menu() {
    constexpr std::pair<char, const char*> kActions[] = {{'a', "Annotate the function"},
                                                         {'t', "Zoom into or out of a thread"},
                                                         {'p', "Zoom into or out of a process"},
                                                         {'d', "Zoom into or out of a library"},
                                                         {'g', "Zoom into or out of a cgroup"},
                                                         {'k', "Zoom into or out of the kernel"},
                                                         {'v', "Table or flame view"},
                                                         {'c', "Callers or callees"},
                                                         {'i', "Quality, warnings and the recording"},
                                                         {'q', "Quit"}};
    std::vector<MenuItem> items;
    for (const auto& action : kActions)
      items.push_back(
          {fmt::format("{:<38}{}", action.second, action.first), [this, key = action.first] { press(key); }});
    overlay_ = make_menu_view("Menu", std::move(items));
  }

  BrowserTerminal& terminal_;
  SnapshotSource* live_;
  BrowserScope scope_;
  const SortKeys first_keys_ = scope_.options().grouping.keys;
  std::optional<Annotator> annotator_;
  std::unique_ptr<BrowserView> table_ = make_table_view(scope_);
  std::unique_ptr<BrowserView> flame_ = make_flame_view(scope_);
  std::unique_ptr<BrowserView> code_;     // over those two
  std::unique_ptr<BrowserView> overlay_;  // a page or a menu, over all
  std::optional<Prompt> prompt_;
  std::string message_;  // until the next key
  std::string search_outside_code_;
  std::optional<BrowserSnapshot> waiting_;
  bool in_flame_ = false;
  bool paused_ = false;
  bool ended_ = false;
  bool leaving_ = false;
};

}  // namespace

Result<std::optional<int>> browse(BrowserSnapshot first, const BrowserOptions& options, SnapshotSource* live) {
  BrowserTerminal terminal = PROF_TRY(BrowserTerminal::open());
  return Browser(terminal, std::move(first), options, live).run();
}

}  // namespace prof
