#include "views/call_graph_options.h"

#include "base/text.h"
#include "base/units.h"
#include "views/share.h"

namespace prof {
namespace {

using Style = CallGraphOptions::Style;
using Value = CallGraphOptions::Value;

struct Word {
  std::string_view name;
  std::optional<Style> style;
  std::optional<Toward> toward;
  std::optional<Value> value;
};

// A word may be shortened, and then means the first that starts so. perf's orders name the end that a tree starts at.
constexpr Word kWords[] = {
    {.name = "graph", .style = Style::Graph},      {.name = "flat", .style = Style::Flat},
    {.name = "fractal", .style = Style::Fractal},  {.name = "folded", .style = Style::Folded},
    {.name = "none", .style = Style::None},        {.name = "caller", .toward = Toward::Callees},
    {.name = "callee", .toward = Toward::Callers}, {.name = "function"},  // frames are always compared by function
    {.name = "percent", .value = Value::Percent},  {.name = "period", .value = Value::Period},
    {.name = "count", .value = Value::Count},
};

Status apply_word(std::string_view text, CallGraphOptions& options) {
  std::vector<std::string> names;
  for (const Word& word : kWords) {
    names.emplace_back(word.name);
    if (!word.name.starts_with(text)) continue;
    if (word.style) options.style = word.style;
    if (word.toward) options.toward = word.toward;
    if (word.value) options.value = *word.value;
    return {};
  }
  return fail_usage(fmt::format("'{}' is not a way to draw call graphs", text),
                    fmt::format("give a threshold, a limit, or any of {}", join(names, ", ")));
}

}  // namespace

Status parse_call_graph(std::string_view text, CallGraphOptions& options) {
  int numbers = 0;
  for (const std::string_view piece : split(text, ',')) {
    if (piece.empty()) continue;
    if (piece.find_first_of("0123456789.-") != 0) {
      PROF_TRY(apply_word(piece, options));
    } else if (++numbers == 1) {
      options.threshold_percent = PROF_TRY(parse_percentage(piece));
    } else if (numbers == 2) {
      options.print_limit = static_cast<u32>(PROF_TRY(parse_count(piece, 0, ~u32{0})));
    } else {
      return fail_usage(fmt::format("'{}' is a third number", piece), "give at most a threshold and a limit");
    }
  }
  return {};
}

}  // namespace prof
