#include <algorithm>

#include "base/duration_text.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/thread_times.h"
#include "profile/wakers.h"
#include "views/call_graph_text.h"
#include "views/lock_view.h"
#include "views/report.h"
#include "views/share.h"
#include "views/text_table.h"
#include "views/wall_view.h"

namespace prof {
namespace {

using Style = CallGraphOptions::Style;

constexpr size_t kShareWidth = 8;

CallGraphOptions with_defaults(const ReportOptions& options) {
  CallGraphOptions chosen = options.call_graph;
  const bool children = options.grouping.children;
  // With children every stack is under each of its frames' rows, and only a threshold on the whole keeps that short.
  if (!chosen.style) chosen.style = !options.separator.empty() ? Style::None : children ? Style::Graph : Style::Fractal;
  if (!chosen.toward) chosen.toward = children ? Toward::Callees : Toward::Callers;
  return chosen;
}

TextTable<Table::Row> lay_out_rows(const Table& table, std::span<const Table::Row> rows, const ReportOptions& options,
                                   u64 whole_period, const Profile::Event& event) {
  using Row = Table::Row;
  TextTable<Row> text(rows, {.headings = !options.quiet, .separator = options.separator});
  const bool aligned = options.separator.empty();
  const auto add_share = [&](std::string_view heading, Weight Row::*weight) {
    text.add({heading, false, kShareWidth}, [=, colour = options.colour && aligned](const Row& row) {
      return share_text((row.*weight).period, whole_period, colour, aligned ? kShareWidth : 0);
    });
  };
  const auto add_number = [&](std::string_view heading, u64 Weight::*number) {
    text.add({heading}, [number](const Row& row) { return std::to_string(row.self.*number); });
  };
  if (options.grouping.children) add_share("Children", &Row::total);
  add_share(options.grouping.children ? "Self" : "Overhead", &Row::self);
  if (event.timed_calls && aligned) {
    const Weight Row::*shown = options.grouping.children ? &Row::total : &Row::self;
    text.add({"Time"}, [shown](const Row& row) { return format_duration((row.*shown).period); });
    text.add({"Calls"}, [shown](const Row& row) { return std::to_string((row.*shown).samples); });
  }
  if (options.show_samples) add_number("Samples", &Weight::samples);
  if (options.show_period) add_number("Period", &Weight::period);
  if (event.exact) add_number("Calls", &Weight::calls);
  for (size_t key = 0; key < table.keys().size(); ++key) {
    text.add({table.keys()[key]->heading, true},
             [&table, key](const Row& row) { return std::string_view(table.cell(row, key).shown); });
  }
  return text;
}

void write_rows(Sink& out, const Table& table, const ReportOptions& options, u64 whole_period, const Profile& profile,
                const Profile::Event& event) {
  std::span<const Table::Row> rows = table.rows_reaching(period_at(options.percent_limit, whole_period));
  std::vector<Table::Row> idle_last;
  if (event.wall && options.separator.empty()) {
    idle_last.assign(rows.begin(), rows.end());
    std::stable_partition(idle_last.begin(), idle_last.end(),
                          [&](const Table::Row& row) { return !is_mostly_idle(profile, row.entries); });
    rows = idle_last;
  }
  rows = rows.first(std::min(rows.size(), options.most_rows));
  const TextTable<Table::Row> text = lay_out_rows(table, rows, options, whole_period, event);
  CallGraphLook look{with_defaults(options), whole_period, options.colour};
  if (!table.has_stacks()) look.options.style = Style::None;

  if (!options.quiet) out.print("#\n{}\n{}", text.headings(), options.separator.empty() ? text.rule() + "\n#\n" : "");
  write_in_order(out, rows.size(), [&](size_t index, TextPart& part) {
    text.append(part.text, rows[index]);
    part.text += '\n';
    draw_call_graph(part, table, rows[index], look);
  });
  if (const size_t hidden = table.rows().size() - rows.size(); hidden > 0 && !options.quiet) {
    out.print("# {}{} not shown\n", count_of(hidden, "row"),
              rows.size() == options.most_rows ? "" : fmt::format(" under {}%", options.percent_limit));
  }
  if (table.plumbing_rows() > 0 && !options.quiet) {
    out.print("# {} not shown for functions that only do the waiting; --symbols and --json show them\n",
              count_of(table.plumbing_rows(), "row"));
  }
}

void write_summary(Sink& out, const Report& report) {
  if (report.coverage) {
    for (const std::string& line : describe_coverage(*report.coverage)) out.print("# {}\n", line);
  }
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

void write_warning(Sink& out, const Notice& notice, std::string_view label) {
  out.print("# {}{}\n", label, printable(notice.message));
  if (notice.remedy.empty()) return;
  for (const std::string_view line : split(notice.remedy, '\n')) out.print("#   {}\n", printable(line));
}

void write_event_heading(Sink& out, const Profile::Event& event, Weight unfiltered, bool relative) {
  const std::string name =
      fmt::format("'{}'{}", printable(event.name), event.cgroup.empty() ? "" : " in cgroup " + printable(event.cgroup));
  if (event.wall) {
    out.print("# Event: {}\n# Wall time: {}, summed over threads\n", name, format_wall_time(unfiltered.period));
  } else if (event.timed_calls) {
    out.print("# Event: {}\n# Time in calls: {}, summed over {}\n", name, format_duration(unfiltered.period),
              count_of(unfiltered.samples, "call"));
  } else {
    out.print("# Samples: {} of event {}\n", format_count(unfiltered.samples), name);
    out.print("# Event count{}: {}\n", event.exact ? "" : " (approx.)", unfiltered.period);
  }
  if (event.total == unfiltered) return;
  const std::string share = share_text(event.total.period, unfiltered.period);
  out.print("# The filters keep {} ({}); shares are of {}\n", describe_weight(event, event.total), share,
            relative                          ? "those"
            : event.wall || event.timed_calls ? "all the time"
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
    if (profile.events[event].wall && !options.quiet) {
      // What was asked for comes first.
      const bool wakers = has_wakers(profile);
      if (wakers) write_locks_and_wakers(out, profile, names, event);
      write_thread_times(out, profile, event);
      if (!wakers) write_locks_and_wakers(out, profile, names, event);
    }
    const Table table(profile, names, event, options.grouping);
    write_rows(out, table, options, whole_period(report, event, options), profile, profile.events[event]);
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
