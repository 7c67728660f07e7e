#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "views/call_graph_text.h"
#include "views/report.h"
#include "views/share.h"
#include "views/wall_view.h"

namespace prof {
namespace {

using Style = CallGraphOptions::Style;

constexpr size_t kShareWidth = 8;
constexpr size_t kWideColumn = 48;
constexpr size_t kWidestColumn = 100;

bool continues_character(char byte) { return (static_cast<u8>(byte) & 0xc0) == 0x80; }

size_t characters_in(std::string_view text) {
  return text.size() - static_cast<size_t>(std::count_if(text.begin(), text.end(), continues_character));
}

// A name that is much longer than most pushes its own row along, and not every row.
size_t common_width(std::vector<size_t> widths) {
  if (widths.empty()) return 0;
  std::ranges::sort(widths);
  const size_t limit = std::clamp(widths[(widths.size() - 1) / 2] * 3 / 2, kWideColumn, kWidestColumn);
  const auto too_wide = std::ranges::upper_bound(widths, limit);
  return too_wide == widths.begin() ? limit : *(too_wide - 1);
}

CallGraphOptions with_defaults(const ReportOptions& options) {
  CallGraphOptions chosen = options.call_graph;
  const bool children = options.grouping.children;
  // With children every stack is under each of its frames' rows, and only a threshold on the whole keeps that short.
  if (!chosen.style) chosen.style = !options.separator.empty() ? Style::None : children ? Style::Graph : Style::Fractal;
  if (!chosen.toward) chosen.toward = children ? Toward::Callees : Toward::Callers;
  return chosen;
}

class TableText {
 public:
  TableText(const Table& table, const ReportOptions& options, u64 whole_period, bool show_calls)
      : table_(table),
        options_(options),
        look_{with_defaults(options), whole_period, options.colour},
        rows_(table.rows_reaching(period_at(options.percent_limit, whole_period))) {
    rows_ = rows_.first(std::min(rows_.size(), options.most_rows));
    if (!table.has_stacks()) look_.options.style = Style::None;
    if (options.grouping.children) columns_.push_back({Field::Total, "Children"});
    columns_.push_back({Field::Self, options.grouping.children ? "Self" : "Overhead"});
    if (options.show_samples) columns_.push_back({Field::Samples, "Samples"});
    if (options.show_period) columns_.push_back({Field::Period, "Period"});
    if (show_calls) columns_.push_back({Field::Calls, "Calls"});
    for (size_t key = 0; key < options.grouping.keys.size(); ++key) {
      columns_.push_back({Field::Key, options.grouping.keys[key]->heading, key});
    }
    if (aligned()) std::for_each(columns_.begin(), columns_.end(), [this](Column& column) { measure(column); });
  }

  void write(Sink& out) const {
    if (!options_.quiet) out.write(headings());
    write_in_order(out, rows_.size(), [this](size_t index, TextPart& part) {
      append_row(part.text, rows_[index]);
      draw_call_graph(part, table_, rows_[index], look_);
    });
    if (const size_t hidden = table_.rows().size() - rows_.size(); hidden > 0 && !options_.quiet) {
      out.print("# {}{} not shown\n", count_of(hidden, "row"),
                rows_.size() == options_.most_rows ? "" : fmt::format(" under {}%", options_.percent_limit));
    }
  }

 private:
  enum class Field : u8 { Total, Self, Samples, Period, Calls, Key };
  struct Column {
    Field field;
    std::string_view heading;
    size_t key = 0;
    size_t width = 0;
  };

  static u64 number_in(const Table::Row& row, Field field) {
    if (field == Field::Calls) return row.self.calls;
    return field == Field::Samples ? row.self.samples : row.self.period;
  }

  bool aligned() const { return options_.separator.empty(); }
  std::string_view gap() const { return aligned() ? "  " : std::string_view(options_.separator); }

  void measure(Column& column) const {
    if (column.field == Field::Total || column.field == Field::Self) {
      column.width = kShareWidth;
      return;
    }
    std::vector<size_t> widths;
    widths.reserve(rows_.size());
    for (const Table::Row& row : rows_) {
      widths.push_back(column.field == Field::Key ? characters_in(table_.cell(row, column.key).shown)
                                                  : std::to_string(number_in(row, column.field)).size());
    }
    column.width = std::max(options_.quiet ? 0 : column.heading.size(), common_width(std::move(widths)));
  }

  void append_text(std::string& out, std::string_view text, const Column& column) const {
    if (!aligned()) return append_field(out, text);
    const size_t padding = column.width - std::min(column.width, characters_in(text));
    if (column.field != Field::Key) out.append(padding, ' ');
    out += text;
    if (column.field == Field::Key && &column != &columns_.back()) out.append(padding, ' ');
  }

  // With the separator's first character kept out of fields, no end of one can be mistaken for a part of it.
  void append_field(std::string& out, std::string_view text) const {
    const std::string& separator = options_.separator;
    const std::string_view first(separator.begin(),
                                 std::find_if_not(separator.begin() + 1, separator.end(), continues_character));
    for (size_t at = text.find(first); at != std::string_view::npos; at = text.find(first)) {
      (out += text.substr(0, at)) += '.';
      text.remove_prefix(at + first.size());
    }
    out += text;
  }

  std::string headings() const {
    std::string names = "# ";
    std::string rule = "# ";
    for (const Column& column : columns_) {
      if (&column != columns_.data()) {
        names += gap();
        rule += gap();
      }
      append_text(names, column.heading, column);
      rule.append(column.width, '.');
    }
    return aligned() ? fmt::format("#\n{}\n{}\n#\n", names, rule) : fmt::format("#\n{}\n", names);
  }

  void append_row(std::string& out, const Table::Row& row) const {
    for (const Column& column : columns_) {
      if (aligned() || &column != columns_.data()) out += gap();
      switch (column.field) {
        case Field::Total:
        case Field::Self:
          append_share(out, (column.field == Field::Total ? row.total : row.self).period, look_.whole_period,
                       look_.colour && aligned(), column.width);
          break;
        case Field::Samples:
        case Field::Period:
        case Field::Calls:
          append_number(out, number_in(row, column.field), column.width);
          break;
        case Field::Key:
          append_text(out, table_.cell(row, column.key).shown, column);
      }
    }
    out += '\n';
  }

  const Table& table_;
  const ReportOptions& options_;
  CallGraphLook look_;
  std::span<const Table::Row> rows_;
  std::vector<Column> columns_;
};

void write_summary(Sink& out, const Report& report) {
  if (report.episode) write_episode_summary(out, *report.episode, report.reclaim);
  out.print("# Quality: {}\n", summarize(report.quality));
  for (const Notice& notice : warnings_of(report)) write_warning(out, notice);
  out.write("#\n");
}

}  // namespace

std::vector<Notice> warnings_of(const Report& report) {
  std::vector<Notice> warnings;
  if (!report.profile.damage.empty())
    warnings.push_back({"the recording is incomplete; this is the part that could be read"});
  for (const Shortfall& shortfall : report.quality.shortfalls) warnings.push_back(shortfall.notice);
  warnings.insert(warnings.end(), report.quality.warnings.begin(), report.quality.warnings.end());
  return warnings;
}

void write_warning(Sink& out, const Notice& notice) {
  out.print("# Warning: {}\n", printable(notice.message));
  if (notice.remedy.empty()) return;
  for (const std::string_view line : split(notice.remedy, '\n')) out.print("#   {}\n", printable(line));
}

void write_event_heading(Sink& out, const Profile::Event& event, Weight unfiltered, bool relative) {
  const std::string name =
      fmt::format("'{}'{}", printable(event.name), event.cgroup.empty() ? "" : " in cgroup " + printable(event.cgroup));
  if (event.wall) {
    out.print("# Event: {}\n# Wall time: {}, summed over threads\n", name, format_wall_time(unfiltered.period));
  } else {
    out.print("# Samples: {} of event {}\n", format_count(unfiltered.samples), name);
    out.print("# Event count{}: {}\n", event.exact ? "" : " (approx.)", unfiltered.period);
  }
  if (event.total == unfiltered) return;
  std::string share;
  append_share(share, event.total.period, unfiltered.period, false);
  out.print("# The filters keep {} ({}); shares are of {}\n", describe_weight(event, event.total), share,
            relative     ? "those"
            : event.wall ? "all the time"
                         : "all samples");
}

void write_text_report(Sink& out, const Report& report, const ReportOptions& options) {
  const Profile& profile = report.profile;
  const bool for_scripts = !options.separator.empty() || options.call_graph.style == Style::Folded;
  const FunctionNames names(profile, options.full_names || for_scripts ? NameForm::Full : NameForm::Short);
  if (!options.quiet) write_summary(out, report);
  for (u32 event = 0; event < profile.events.size() && !out.failed(); ++event) {
    if (event > 0) out.write("\n");
    if (!options.quiet) write_event_heading(out, profile.events[event], report.unfiltered[event], options.relative);
    if (profile.events[event].total.samples == 0) continue;
    if (profile.events[event].wall && !options.quiet) write_thread_times(out, profile, event);
    const Table table(profile, names, event, options.grouping);
    TableText(table, options, whole_period(report, event, options), profile.events[event].exact).write(out);
  }
}

Result<std::string> parse_field_separator(std::string_view text) {
  if (text == "\\t") return "\t";
  if (text.empty() || text.find_first_of("0123456789.%\n") == 0) {
    return fail_usage(fmt::format("'{}' cannot separate fields", text),
                      "choose a separator that does not start with a digit, '.', '%' or a newline");
  }
  return std::string(text);
}

}  // namespace prof
