#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "profile/prefix_tree.h"
#include "views/share.h"
#include "views/wall_view.h"
#include "web/assets.h"
#include "web/flame_model.h"
#include "web/web_report.h"

#include <absl/strings/str_replace.h>

namespace prof {
namespace {

constexpr double kSvgMargin = 10;
constexpr double kSvgGraphWidth = 1200;
constexpr double kSvgNarrowest = 0.5;
constexpr double kSvgLetterWidth = 6.7;  // of svg.css's font
constexpr size_t kSvgRowHeight = 17;
constexpr size_t kSvgShades = 4;
constexpr std::array<std::string_view, 4> kSvgKinds = {"user", "kernel", "jit", "mark"};

// Of printable() text. XML has no way to write U+FFFE or U+FFFF.
std::string xml_text(std::string_view text) {
  return absl::StrReplaceAll(
      {text.data(), text.size()},
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\uFFFE", "\uFFFD"}, {"\uFFFF", "\uFFFD"}});
}

// How many bytes the first `letters` take.
size_t utf8_prefix(std::string_view text, size_t letters) {
  size_t at = 0;
  for (; at < text.size(); ++at) {
    if ((static_cast<u8>(text[at]) & 0xc0) != 0x80 && letters-- == 0) break;
  }
  return at;
}

std::string fit_label(std::string_view text, double width) {
  const auto letters = static_cast<size_t>(std::max(0.0, width - 5) / kSvgLetterWidth);
  if (utf8_prefix(text, letters) == text.size()) return std::string(text);
  return letters < 3 ? "" : std::string(text.substr(0, utf8_prefix(text, letters - 1))) + "…";
}

struct SvgBox {
  const FlameFrame* frame = nullptr;  // none for the root, and for frames too narrow to draw
  size_t merged = 0;                  // how many of those
  size_t depth = 0;
  u64 start = 0;  // the period to its left
  Weight weight;
};

struct SvgSteps {
  using Cursor = std::span<const u32>;
  struct Label {
    const FlameFrame* frame = nullptr;

    const FlameFrame* key() const { return frame; }
    auto operator<=>(const Label&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  Label advance(Cursor& rest) const {
    return {rest.empty() ? nullptr : &model.labels[std::exchange(rest, rest.subspan(1)).front()]};
  }

  const FlameModel& model;
};

// Parents come before their children, of which the heaviest is on the left.
std::vector<SvgBox> lay_out_boxes(const Profile& profile, const FlameModel& model, u32 event) {
  PrefixTree<SvgSteps> tree({model});
  for (const auto& [numbers, weight] : model.rows.weighed({&event, 1})) tree.add(numbers, weight);
  const Weight total = profile.events[event].total;
  const u64 least = std::max<u64>(1, period_at(100 * kSvgNarrowest / kSvgGraphWidth, total.period));
  std::vector<SvgBox> boxes{{.weight = total}};
  std::vector nodes{std::pair(tree.root(), boxes[0])};
  for (size_t next = 0; next < nodes.size(); ++next) {
    const auto [node, parent] = nodes[next];
    const auto parts = tree.expand(node, least);
    u64 start = parent.start;
    for (const auto& child : parts.children) {
      boxes.push_back({child.frame, 0, parent.depth + 1, start, child.weight});
      nodes.emplace_back(child, boxes.back());
      start += child.weight.period;
    }
    if (parts.omitted.period >= least)
      boxes.push_back({nullptr, parts.omitted_count, parent.depth + 1, start, parts.omitted});
  }
  return boxes;
}

std::string svg_classes(const SvgBox& box) {
  if (!box.frame) return box.merged != 0 ? "rest" : "mark";
  size_t shade = 0;
  for (const char c : box.frame->full) shade = shade * 31 + static_cast<u8>(c);
  return fmt::format("{} s{}{}", kSvgKinds[static_cast<size_t>(box.frame->kind)], shade % kSvgShades,
                     box.frame->inlined ? " inlined" : "");
}

// Collects elements from the top down, as the height must be known before any is written.
class SvgDrawing {
 public:
  void line(std::string_view style, std::string_view text) {
    constexpr size_t kLetters = 175;
    while (!text.empty()) {
      size_t size = utf8_prefix(text, kLetters);
      if (const size_t space = text.rfind(' ', size); size < text.size() && space != text.npos) size = space + 1;
      height_ += kSvgRowHeight;
      body_.print("<text class=\"{}\" x=\"{}\" y=\"{}\">{}</text>\n", style, kSvgMargin, height_,
                  xml_text(text.substr(0, size)));
      text.remove_prefix(size);
    }
  }

  void legend() {
    constexpr double kWidth = 70;
    skip();
    double x = kSvgMargin;
    for (const std::string_view kind : {"user", "kernel", "jit", "user inlined"}) {
      body_.print("<g class=\"{} s1\">", kind);
      rectangle(x, height_, kWidth - 4, kind.substr(kind.find(' ') + 1));
      x += kWidth;
    }
    height_ += kSvgRowHeight;
  }

  // The root is at the top, or one deep stack would push all that is wide off the screen.
  void graph(const Profile::Event& event, std::span<const SvgBox> boxes) {
    const u64 whole = boxes.front().weight.period;
    const double scale = kSvgGraphWidth / static_cast<double>(std::max<u64>(whole, 1));
    skip();
    for (const SvgBox& box : boxes) {
      const std::string other = box.merged != 0 ? fmt::format("[{}]", count_of(box.merged, "narrow frame")) : "all";
      body_.print("<g class=\"{}\"><title>{}{} ({}, {})</title>", svg_classes(box),
                  xml_text(box.frame ? box.frame->full : other), box.frame && box.frame->inlined ? kInlinedMark : "",
                  describe_weight(event, box.weight), share_text(box.weight.period, whole));
      rectangle(kSvgMargin + scale * static_cast<double>(box.start), height_ + box.depth * kSvgRowHeight,
                scale * static_cast<double>(box.weight.period), box.frame ? box.frame->shown : other);
    }
    height_ += (boxes.back().depth + 1) * kSvgRowHeight;
  }

  void skip() { height_ += kSvgRowHeight / 2; }

  void write(Sink& out) const {
    out.print(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\">\n"
        "<style>\n{2}</style>\n<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n",
        kSvgGraphWidth + 2 * kSvgMargin, height_ + kSvgRowHeight, svg_style());
    out.write(body_.text());
    out.write("</svg>\n");
  }

 private:
  // Closes the group that is open.
  void rectangle(double x, size_t y, double width, std::string_view label) {
    body_.print(R"(<rect x="{:.2f}" y="{}" width="{:.2f}" height="{}"/>)", x, y, width, kSvgRowHeight - 1);
    if (const std::string text = fit_label(label, width); !text.empty())
      body_.print(R"(<text x="{:.2f}" y="{}">{}</text>)", x + 3, y + 12, xml_text(text));
    body_.write("</g>\n");
  }

  Sink body_;
  size_t height_ = kSvgRowHeight / 2;
};

}  // namespace

void write_svg_report(Sink& out, const Report& report, const WebOptions& options) {
  const Profile& profile = report.profile;
  const FunctionNames names(profile, options.names);
  const FlameModel model = make_flame_model(profile, names);
  SvgDrawing drawing;
  drawing.line("heading", printable(options.title));
  Sink episode;
  if (report.episode) write_episode_summary(episode, *report.episode, report.reclaim);
  for (const std::string_view line : split(episode.text(), '\n'))
    drawing.line("note", trim(line.substr(line.starts_with('#') ? 1 : 0)));
  drawing.line("note", summarize(report.quality));
  for (const Notice& notice : warnings_of(report)) drawing.line("warning", "Warning: " + printable(notice.message));
  drawing.line("note", fmt::format("Frames under {:.2f}% are merged into grey boxes, or left out if together they are "
                                   "under it too. Their callers' widths include them.",
                                   100 * kSvgNarrowest / kSvgGraphWidth));
  drawing.legend();
  for (u32 index = 0; index < profile.events.size(); ++index) {
    const Profile::Event& event = profile.events[index];
    drawing.skip();
    drawing.line("heading",
                 printable(fmt::format("{}{}: {}", event.name, event.cgroup.empty() ? "" : " in " + event.cgroup,
                                       describe_weight(event, event.total))));
    if (event.total != report.unfiltered[index]) {
      const std::string share = share_text(event.total.period, report.unfiltered[index].period);
      drawing.line("note", fmt::format("The filters keep {} of the event; shares are of that part.", share));
    }
    if (event.total.samples != 0) drawing.graph(event, lay_out_boxes(profile, model, index));
  }
  drawing.write(out);
}

}  // namespace prof
