#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "profile/abbreviation.h"
#include "views/annotation_view.h"
#include "views/report.h"
#include "views/share.h"
#include "views/text_table.h"

namespace prof {
namespace {

// C++ names run to hundreds of characters. What follows one, such as "+0x10", stays.
std::string brief_label(std::string_view label) {
  const size_t end = std::min({label.rfind("+0x"), label.rfind(".cold"), label.rfind("@plt"), label.size()});
  return printable(abbreviate(label.substr(0, end), NameSyntax::Cpp).text.append(label.substr(end)));
}

class ListingWriter {
 public:
  ListingWriter(Sink& out, const Annotation& function, const AnnotatedEvent& event, const AnnotationStyle& style)
      : out_(out), function_(function), event_(event), style_(style) {
    for (const Annotation::Instruction& instruction : function.instructions) {
      address_width_ = std::max(address_width_, fmt::formatted_size("{:x}", instruction.address));
      bytes_width_ = std::max(bytes_width_, 2 * instruction.bytes.size());
    }
    add_figures();
  }

  void write() {
    write_heading();
    if (style_.line_summary) write_line_summary();
    if (!style_.quiet)
      out_.print("{}  {}\n", figures_.headings(),
                 function_.lines_only ? "   Line"
                 : function_.has_code ? " Address"
                                      : " Offset");
    const std::vector<Annotation::Instruction>& all = function_.instructions;
    for (size_t first = 0, end = 0; first < all.size() && !out_.failed(); first = end + 1) {
      for (end = first; end < all.size() && all[end].weight.samples == 0;) ++end;
      write_cold(std::span(all).subspan(first, end - first), first != 0, end != all.size());
      if (end != all.size()) write_instruction(all[end]);
    }
  }

 private:
  static constexpr size_t kShareWidth = 9;
  static constexpr size_t kSamplesWidth = 10;
  static constexpr size_t kPeriodWidth = 16;
  static constexpr size_t kContext = 8;
  static constexpr size_t kShortestFold = 12;
  static constexpr size_t kSummaryLines = 10;

  u64 amount(const Weight& weight) const { return style_.by_samples ? weight.samples : weight.period; }

  std::string paint(std::string_view code, const std::string& text) const {
    return style_.colour ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : text;
  }

  // Blank without samples.
  void add_figures() {
    const auto add = [this](std::string_view heading, size_t width, auto text_of) {
      figures_.add({heading, false, width, 0},
                   [text_of](Weight weight) { return weight.samples == 0 ? "" : text_of(weight); });
    };
    const u64 whole = amount(style_.global ? event_.unfiltered : function_.weight);
    add("# Percent", kShareWidth,
        [this, whole](Weight weight) { return share_text(amount(weight), whole, style_.colour, kShareWidth); });
    if (style_.show_samples)
      add("Samples", kSamplesWidth, [](Weight weight) { return std::to_string(weight.samples); });
    if (style_.show_period) add("Period", kPeriodWidth, [](Weight weight) { return std::to_string(weight.period); });
  }

  std::string columns(const Weight& weight = {}) const { return figures_.line(weight); }

  void write_heading() {
    const std::string share = share_text(amount(function_.weight), amount(event_.unfiltered), style_.colour);
    const std::string place =
        function_.lines_only
            ? std::string(function_.path.empty() ? function_.binary
                          : style_.full_paths    ? function_.path
                                                 : base_name(function_.path))
            : fmt::format("{} at {:#x}", style_.full_paths && function_.has_code ? function_.path : function_.binary,
                          function_.start);
    out_.print("\n{} in {}: {} of {}, {}\n", paint("1", printable(function_.name)), printable(place), share,
               printable(event_.event.name), count_of(function_.weight.samples, "sample"));
    for (const Notice& notice : function_.notices) write_warning(out_, notice, "");
  }

  std::string describe(const Annotation::SourceLine& line, bool with_inlined) const {
    std::vector<std::string> parts;
    if (line.line != 0) {
      const std::string file = printable(style_.full_paths ? line.file : base_name(line.file));
      parts.push_back(paint("36", fmt::format("{}:{}{}", file, line.line, line.doubtful ? "?" : "")));
    }
    if (with_inlined && !line.inlined.empty()) parts.push_back(paint("35", describe_inlined(line.inlined)));
    if (line.text && !line.text->empty()) {
      std::string text = *line.text;
      std::ranges::replace(text, '\t', ' ');
      parts.push_back(paint("33", printable(text)));
    }
    return join(parts, "  ");
  }

  // C++ nests a dozen deep.
  static std::string describe_inlined(std::span<const std::string> functions) {
    std::string text = "[inlined " + brief_label(functions.front());
    if (functions.size() > 1) text += (functions.size() > 2 ? " in ... in " : " in ") + brief_label(functions.back());
    return text + "]";
  }

  void write_line_summary() {
    std::map<std::pair<std::string_view, u32>, Annotation::SourceLine> merged;
    for (const Annotation::SourceLine& line : function_.lines) {
      if (line.line == 0 || line.weight.samples == 0) continue;
      const auto [known, added] = merged.try_emplace({line.file, line.line}, line);
      if (!added) known->second.weight += line.weight;
    }
    std::vector<const Annotation::SourceLine*> lines;
    lines.reserve(merged.size());
    for (const auto& [place, line] : merged) lines.push_back(&line);
    std::ranges::stable_sort(lines, std::greater(), [&](const auto* line) { return amount(line->weight); });
    lines.resize(std::min(lines.size(), kSummaryLines));
    for (const auto* line : lines) out_.print("{}   {}\n", columns(line->weight), describe(*line, false));
    if (!lines.empty()) out_.write("\n");
  }

  void write_cold(std::span<const Annotation::Instruction> cold, bool after_hot, bool before_hot) {
    const size_t head = after_hot ? kContext : 0;
    const size_t tail = before_hot ? kContext : 0;
    if (style_.fold && cold.size() >= head + kShortestFold + tail) {
      for (const Annotation::Instruction& instruction : cold.first(head)) write_instruction(instruction);
      out_.print("{}   ... {} without samples\n", columns(),
                 count_of(cold.size() - head - tail, function_.lines_only ? "line" : "instruction"));
      source_.reset();
      cold = cold.last(tail);
    }
    for (const Annotation::Instruction& instruction : cold) write_instruction(instruction);
  }

  void write_line(const Annotation::SourceLine& line) {
    if (line.line != 0 && line.file != file_)
      out_.print("{}  {}\n", columns(), paint("36", printable(file_ = line.file)));
    std::string text = line.line == 0 ? "(no source line)" : line.text.value_or("");
    std::ranges::replace(text, '\t', ' ');
    out_.print("{}  {:>7}{}{}\n", columns(line.weight), line.line == 0 ? "" : std::to_string(line.line),
               line.doubtful  ? "? "
               : text.empty() ? ""
                              : "  ",
               printable(text));
  }

  void write_instruction(const Annotation::Instruction& instruction) {
    if (function_.lines_only) return write_line(function_.lines[*instruction.source]);
    std::string text = fmt::format("{}{} {}{:>{}x}:", columns(instruction.weight), instruction.inexact ? '!' : ' ',
                                   instruction.is_target ? '>' : ' ', instruction.address, address_width_);
    if (!function_.has_code) {
      text += fmt::format("  +{:#x}", std::max(instruction.address, function_.start) - function_.start);
      if (style_.show_source && instruction.source) text += "  " + describe(function_.lines[*instruction.source], true);
      out_.print("{}\n", text);
      return;
    }
    if (style_.show_source && instruction.source != source_) {
      source_ = instruction.source;
      out_.print("{}  {}\n", columns(), source_ ? describe(function_.lines[*source_], true) : "(no source line)");
    }
    if (style_.show_bytes) text += fmt::format("  {:<{}}", to_hex(instruction.bytes), bytes_width_);
    if (instruction.mnemonic.empty()) {
      text += "  (unknown) " + to_hex(instruction.bytes);
    } else if (instruction.operands.empty()) {
      text += "  " + instruction.mnemonic;
    } else {
      text += fmt::format("  {:<7} {}", instruction.mnemonic, instruction.operands);
    }
    if (!instruction.target_name.empty()) text += fmt::format(" <{}>", brief_label(instruction.target_name));
    out_.print("{}\n", text);
  }

  Sink& out_;
  const Annotation& function_;
  const AnnotatedEvent& event_;
  const AnnotationStyle& style_;
  TextTable<Weight> figures_{{}, {.heading_margin = "", .margin = ""}};
  size_t address_width_ = 6;
  size_t bytes_width_ = 0;
  std::string file_ = function_.path;  // of the line above
  std::optional<u32> source_;          // of the instruction above
};

}  // namespace

void write_annotation_text(Sink& out, std::span<const AnnotatedEvent> events, const Quality& quality,
                           const AnnotationStyle& style) {
  if (!style.quiet) {
    out.print("# Quality: {}\n", summarize(quality));
    for (const Shortfall& shortfall : quality.shortfalls) write_warning(out, shortfall.notice, "");
    for (const Notice& warning : quality.warnings) write_warning(out, warning, "");
  }
  for (const AnnotatedEvent& each : events) {
    if (!style.quiet) {
      out.print("{}# Event {}{}: {}{}\n", &each == events.data() ? "" : "\n", printable(each.event.name),
                each.event.cgroup.empty() ? "" : " in " + printable(each.event.cgroup),
                count_of(each.event.total.samples, "sample"),
                each.event.total == each.unfiltered ? "" : " chosen of " + format_count(each.unfiltered.samples));
      if (!std::ranges::all_of(each.functions, &Annotation::lines_only) && !each.event.traced &&
          each.event.attr.precise_ip == 0) {
        out.write("# The event is not precise: a slow instruction's samples often fall just after it.\n");
      }
    }
    for (const Annotation& function : each.functions) ListingWriter(out, function, each, style).write();
    if (!style.quiet && each.left_out != 0) {
      out.print("\n# Not shown: {} with samples. Name one, or see --top and --percent-limit.\n",
                count_of(each.left_out, "other function"));
    }
  }
}

}  // namespace prof
