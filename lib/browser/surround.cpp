#include "browser/surround.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "views/wall_view.h"

namespace prof {
namespace {

std::vector<Notice> warnings_of(const BrowserSnapshot& snapshot) {
  std::vector<Notice> all;
  const auto add = [&all](const Notice& notice) {
    if (std::find(all.begin(), all.end(), notice) == all.end()) all.push_back(notice);
  };
  for (const Notice& notice : snapshot.profile->damage) add({"incomplete: " + notice.message, notice.remedy});
  for (const Shortfall& shortfall : snapshot.quality.shortfalls) add(shortfall.notice);
  std::for_each(snapshot.quality.warnings.begin(), snapshot.quality.warnings.end(), add);
  std::for_each(snapshot.notices.begin(), snapshot.notices.end(), add);
  return all;
}

std::vector<std::string> comment_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (std::string_view line : split(text, '\n')) {
    line.remove_prefix(line.starts_with("# ") ? 2 : line.starts_with('#') ? 1 : 0);
    if (!line.empty()) lines.emplace_back(line);
  }
  return lines;
}

ScreenLine title_line(const BrowserScope& scope, std::string_view state, size_t unlisted, size_t width) {
  ScreenLine line(width);
  if (unlisted > 0) line.add(fmt::format("!{} (i) ", count_of(unlisted, "warning")), Ink::Warning);
  if (!state.empty()) line.add(fmt::format(" {} ", state), Ink::Warning);
  line.add(fmt::format(" {}  {}", scope.options().title, scope.snapshot().status), Ink::Bar).pad_to(width, Ink::Bar);
  return line;
}

std::string choices_text(BrowserScope& scope) {
  const bool narrowed = scope.weight() != scope.event_weight();
  std::vector<std::string> parts;
  for (const Zoom& zoom : scope.zooms()) parts.push_back(zoom.label());
  if (narrowed && parts.empty()) parts.emplace_back("filtered");
  std::string text = join(parts, glyph(" › ", " > "));
  if (!text.empty()) {
    text +=
        fmt::format(": {} ({}); shares are of {}  ", count_of(scope.weight().samples, "sample"),
                    share_text(scope.weight().period, scope.event_weight().period), scope.relative() ? "these" : "all");
  }
  if (!scope.search().empty()) text += fmt::format("search: {}  ", scope.search());
  if (scope.options().percent_limit > 0) text += fmt::format("limit: {}%", scope.options().percent_limit);
  return text;
}

ScreenLine event_line(BrowserScope& scope, size_t width) {
  ScreenLine line(width);
  const std::vector<Profile::Event>& events = scope.profile().events;
  if (events.empty()) return line;
  const Profile::Event& event = events[scope.event()];
  line.add(" Event: ").add(event.name + (event.cgroup.empty() ? "" : " in cgroup " + event.cgroup), Ink::Strong);
  if (events.size() > 1) line.add(fmt::format(" ({} of {}, Tab)", scope.event() + 1, events.size()), Ink::Accent);
  line.add((event.wall ? ", summed over threads: " : ", ") + describe_weight(event, scope.event_weight()));
  if (event.timed_calls) return line;
  if (!event.wall) return line.add(", count " + format_count(scope.event_weight().period));
  u64 idle_ns = 0;
  for (const Profile::Entry& entry : scope.profile().entries) {
    if (entry.state == ThreadState::Idle && entry.event == scope.event()) idle_ns += entry.weight.period;
  }
  if (idle_ns != 0) line.add(fmt::format(", of which {} idle", format_wall_time(idle_ns)));
  return line;
}

struct KeyHelp {
  std::string_view keys;  // empty for a heading
  std::string_view meaning;
};

constexpr KeyHelp kUsualKeyHelp[] = {
    {"", "Everywhere"},
    {"arrows", "move; also PgUp, PgDn, Space, Home and End"},
    {"Esc  q", "go back: out of a page, the search, then each zoom; q also quits"},
    {"/", "search as you type; a capital makes case matter"},
    {"v", "switch between the table and the flame view"},
    {"a", "annotate the function"},
    {"t p d g", "zoom into a thread, process, library or cgroup of this row, or out"},
    {"T P D G", "choose one from all samples"},
    {"k", "zoom into the kernel, or out"},
    {"F", "shares of all samples, or of those zoomed into"},
    {"Tab", "next event; Shift-Tab for the one before"},
    {"i", "quality, warnings with remedies, the whole name, the recording"},
    {"V", "short or full names"},
    {"m", "menu"},
    {"", "Table"},
    {"Enter  +", "open or close a row or branch; also Right and Left"},
    {"e", "open it down to 5% of its weight"},
    {"E  C", "open every row over 1%; close all"},
    {"s", "order by self, or by total with all that a function calls"},
    {"c", "show callers or callees"},
    {"o", "group by other keys, as --sort does"},
    {"L", "leave out rows and branches under a share"},
    {"n", "show sample counts"},
    {"", "Flame view"},
    {"Enter", "widen the box to the window"},
    {"c", "invert: start from the sampled functions"},
    {"n", "next box that matches the search"},
    {"", "Annotation"},
    {"H  Tab", "hottest instruction; next hottest"},
    {"Enter", "follow a jump"},
    {"s  o  I", "source lines; addresses or offsets; Intel or AT&T syntax"},
    {"t  p", "samples or shares; shares of the function or of the event"},
    {"n", "next line that matches the search"},
};

constexpr KeyHelp kLiveKeyHelp[] = {
    {"", "Live"},
    {"f", "freeze the screen, or go on; sampling continues"},
    {"z", "forget the samples so far"},
};

}  // namespace

std::string one_paragraph(const Notice& notice) {
  std::string text = notice.remedy.empty() ? notice.message : notice.message + "; " + notice.remedy;
  std::replace(text.begin(), text.end(), '\n', ' ');
  return text;
}

ScreenLines draw_heading(BrowserScope& scope, std::string_view state, size_t width, size_t height) {
  const std::vector<Notice> warnings = warnings_of(scope.snapshot());
  const std::vector<std::string> episode = comment_lines(scope.snapshot().episode);
  const std::vector<std::string> choices = wrap_text(choices_text(scope), width - 1);
  const std::vector<std::string> quality = wrap_text("Quality: " + summarize(scope.snapshot().quality), width - 1);

  // The room goes first to what changes the figures' meaning.
  size_t room = std::max<size_t>(height * 2 / 5, 1) - 1;
  const auto take = [&room](size_t wanted) {
    const size_t given = std::min(room, wanted);
    room -= given;
    return given;
  };
  size_t choice_lines = take(choices[0].empty() ? 0 : 1);
  const size_t event_lines = take(1);
  size_t quality_lines = take(1);
  const size_t warning_lines = take(warnings.size());
  if (choice_lines > 0) choice_lines += take(choices.size() - 1);
  const size_t episode_lines = take(std::min<size_t>(episode.size(), 2));
  quality_lines += take(quality.size() - 1);

  ScreenLines lines{title_line(scope, state, warnings.size() - warning_lines, width)};
  const auto add_wrapped = [&](std::span<const std::string> wrapped, size_t count, Ink ink) {
    for (size_t index = 0; index < count; ++index)
      lines.emplace_back(width).add(" " + (index + 1 < count ? wrapped[index] : join(wrapped.subspan(index), " ")),
                                    ink);
  };
  for (size_t index = 0; index < episode_lines; ++index) lines.emplace_back(width).add(" " + episode[index]);
  add_wrapped(quality, quality_lines, Ink::Plain);
  for (size_t index = 0; index < warning_lines; ++index)
    lines.emplace_back(width).add(" Warning: " + warnings[index].message, Ink::Warning);
  if (event_lines > 0) lines.push_back(event_line(scope, width));
  add_wrapped(choices, choice_lines, Ink::Accent);
  return lines;
}

ScreenLine draw_hints(std::string_view hints, size_t width) {
  ScreenLine line(width);
  line.add(" ?", Ink::Accent).add(" keys");
  for (const std::string_view hint : split(hints, ',')) {
    if (hint.size() + 2 > line.room()) break;
    const size_t space = hint.find(' ');
    line.add("  ").add(hint.substr(0, space), Ink::Accent).add(hint.substr(space));
  }
  return line;
}

std::vector<Paragraph> information_page(const BrowserScope& scope, const std::string& selection) {
  const BrowserSnapshot& snapshot = scope.snapshot();
  std::vector<Paragraph> page{{"Quality", Ink::Strong}, {summarize(snapshot.quality), Ink::Plain, "  "}};
  for (const Notice& warning : warnings_of(snapshot)) {
    page.push_back({warning.message, Ink::Warning, "  Warning: "});
    if (!warning.remedy.empty()) page.push_back({one_paragraph({warning.remedy}), Ink::Plain, "    "});
  }
  const auto add_section = [&page](const char* title, const std::vector<std::string>& lines) {
    if (lines.empty() || lines[0].empty()) return;
    page.insert(page.end(), {{}, {title, Ink::Strong}});
    for (const std::string& line : lines) page.push_back({line, Ink::Plain, "  "});
  };
  add_section("Selected", {selection});
  add_section("Capture", comment_lines(snapshot.episode));
  add_section("Recording", comment_lines(snapshot.header));
  return page;
}

std::vector<Paragraph> keys_page(bool live) {
  std::vector<Paragraph> page;
  const auto add = [&page](const KeyHelp& help) {
    page.push_back({std::string(help.meaning), help.keys.empty() ? Ink::Strong : Ink::Plain,
                    help.keys.empty() ? "" : fmt::format("  {:<10}", help.keys)});
  };
  if (live) std::for_each(std::begin(kLiveKeyHelp), std::end(kLiveKeyHelp), add);
  std::for_each(std::begin(kUsualKeyHelp), std::end(kUsualKeyHelp), add);
  return page;
}

}  // namespace prof
