#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "diff/diff_views.h"
#include "diff/wording.h"
#include "views/report.h"

namespace prof {
namespace {

// The largest changes within noise fill a table up to this.
constexpr size_t kLeastDiffRows = 10;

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

  constexpr std::string_view kBinaryHeading = "Shared Object";
  size_t width = kBinaryHeading.size();
  for (const FunctionChange* row : rows) width = std::max(width, printable(comparison.binary_of(*row)).size());
  const auto line = [&](std::string_view mark, const auto& cells, std::string_view binary, std::string_view symbol) {
    return fmt::format("{:<4} {:>8} {:>8} {:>9} {:>8} {:>8}  {:<{}}  {}", mark, cells[0], cells[1], cells[2], cells[3],
                       cells[4], binary, width, symbol);
  };
  out.print("\n# {}: {} of {} changed beyond noise\n", is_self ? "Self" : "Total, with callees",
            marked == 0 ? "none" : format_count(marked), count_of(count, is_self ? "function" : "caller"));
  out.print("{}\n", line("#", kChangeHeadings, kBinaryHeading, "Symbol"));
  for (const FunctionChange* row : rows) {
    const CostChange& change = row->*measure;
    const std::string remark = remark_on(comparison, *row);
    const std::string symbol = fmt::format("[{}] {}{}", row->name.in_kernel ? 'k' : '.', row->name.shown,
                                           remark.empty() ? "" : fmt::format(" ({})", printable(remark)));
    const std::string text = line(change.marked() ? verdict_on(change) : "", change_cells(comparison, change),
                                  printable(comparison.binary_of(*row)), symbol);
    if (options.colour && change.marked()) {
      out.print("\x1b[{}m{}\x1b[m\n", change.amount() > 0 ? 31 : 32, text);
    } else {
      out.print("{}\n", text);
    }
  }
  if (rows.size() < count)
    out.print("# and {} more within noise, which --all lists\n", format_count(count - rows.size()));
}

}  // namespace

void write_text_diff(Sink& out, const Comparison& comparison, const DiffTextOptions& options) {
  for (const bool is_new : {false, true}) out.print("# {}\n", describe_diff_side(comparison, is_new));
  out.print("# {}\n", describe_noise(comparison));
  for (const DiffWarning& warning : comparison.warnings) write_warning(out, warning.notice);
  out.print("\n{}\n", describe_whole_change(comparison));
  write_change_table(out, comparison, &FunctionChange::self, options);
  if (comparison.has_totals) write_change_table(out, comparison, &FunctionChange::total, options);
}

}  // namespace prof
