#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "diff/diff_views.h"
#include "diff/wording.h"
#include "views/report.h"
#include "views/text_table.h"

namespace prof {
namespace {

// The largest changes within noise fill a table up to this.
constexpr size_t kLeastDiffRows = 10;
constexpr std::array<size_t, kChangeHeadings.size()> kChangeWidths = {8, 8, 9, 8, 8};

void write_change_table(Sink& out, const Comparison& comparison, CostChange FunctionChange::*measure,
                        const DiffTextOptions& options) {
  const bool is_self = measure == &FunctionChange::self;
  std::vector<const FunctionChange*> rows;
  size_t marked = 0;
  for (const FunctionChange& row : comparison.functions) {
    if (is_self ? row.self.samples_before + row.self.samples_after == 0 : !row.has_callees) continue;
    rows.push_back(&row);
    marked += (row.*measure).marked() ? 1U : 0U;
  }
  if (rows.empty()) return;
  std::ranges::stable_sort(rows, {}, [&](const FunctionChange* row) {
    return std::pair(!(row->*measure).marked(), -std::abs((row->*measure).amount()));
  });
  const size_t count = rows.size();
  if (!options.all_rows) rows.resize(std::min(count, std::max(marked, kLeastDiffRows)));

  // A row's figures are made together, once.
  struct Line {
    const FunctionChange& function;
    const CostChange& change;
    std::array<std::string, kChangeHeadings.size()> cells;
  };
  std::vector<Line> lines;
  lines.reserve(rows.size());
  for (const FunctionChange* row : rows)
    lines.push_back({*row, row->*measure, change_cells(comparison, row->*measure)});
  TextTable<Line> table(lines, {.heading_margin = "", .margin = ""});
  table.add({"#", true, 4}, [](const Line& line) { return line.change.marked() ? verdict_on(line.change) : ""; });
  for (size_t cell = 0; cell < kChangeHeadings.size(); ++cell)
    table.add({kChangeHeadings[cell], false, kChangeWidths[cell], 1},
              [cell](const Line& line) { return line.cells[cell]; });
  table.add({"Shared Object", true}, [&](const Line& line) { return printable(comparison.binary_of(line.function)); });
  table.add({"Symbol", true}, [&](const Line& line) {
    const std::string remark = remark_on(comparison, line.function);
    return line.function.name.with_level() + (remark.empty() ? "" : fmt::format(" ({})", printable(remark)));
  });

  out.print("\n# {}: {} of {} changed beyond noise\n", is_self ? "Self" : "Total, with callees",
            marked == 0 ? "none" : format_count(marked), count_of(count, is_self ? "function" : "caller"));
  out.print("{}\n", table.headings());
  for (const Line& line : lines) {
    if (options.colour && line.change.marked()) {
      out.print("\x1b[{}m{}\x1b[m\n", line.change.amount() > 0 ? 31 : 32, table.line(line));
    } else {
      out.print("{}\n", table.line(line));
    }
  }
  if (rows.size() < count)
    out.print("# and {} more within noise, which --all lists\n", format_count(count - rows.size()));
}

}  // namespace

void write_text_diff(Sink& out, const Comparison& comparison, const DiffTextOptions& options) {
  for (const bool is_new : {false, true}) {
    out.print("# {}\n", describe_diff_side(comparison, is_new));
    for (const std::string& line : describe_diff_ranges(comparison, is_new)) out.print("#   {}\n", line);
  }
  out.print("# {}\n", describe_noise(comparison));
  for (const DiffWarning& warning : comparison.warnings) write_warning(out, warning.notice);
  out.print("\n{}\n", describe_whole_change(comparison));
  write_change_table(out, comparison, &FunctionChange::self, options);
  if (comparison.has_totals) write_change_table(out, comparison, &FunctionChange::total, options);
}

}  // namespace prof
