#include "prof/latency_output.h"

#include <algorithm>

#include "base/duration_text.h"
#include "base/text.h"
#include "base/units.h"
#include "views/text_table.h"

namespace prof {
namespace {

using LatencyRow = LatencyResult::Row;
constexpr std::array<std::pair<std::string_view, u32>, 3> kShownPercentiles = {{{"p50", 50}, {"p90", 90}, {"p99", 99}}};

std::string errno_text(int number) {
  if (number == 0) return "other";
  const char* name = ::strerrorname_np(number);
  return name != nullptr ? name : fmt::format("errno {}", number);
}

std::string_view kind_text(SpanKind kind) {
  if (kind == SpanKind::Function) return "function";
  return kind == SpanKind::ProbePair ? "usdt" : "syscall";
}

void write_latency_table(Sink& out, std::span<const LatencyRow> rows, std::string_view heading) {
  if (rows.empty()) return;
  const auto timed = [](const LatencyRow& row, u64 ns) { return row.times.calls == 0 ? "-" : format_duration(ns); };
  TextTable<LatencyRow> table(rows);
  table.add({"Calls", false, 0, 0}, [](const LatencyRow& row) { return format_count(row.times.calls); });
  table.add({"Total"}, [&](const LatencyRow& row) { return timed(row, row.times.total_ns); });
  for (const auto& shown : kShownPercentiles) {
    table.add({shown.first},
              [&](const LatencyRow& row) { return timed(row, row.times.durations.percentile_ns(shown.second)); });
  }
  table.add({"Max"}, [&](const LatencyRow& row) { return timed(row, row.times.durations.max_ns()); });
  if (rows.front().times.span.kind == SpanKind::SystemCall)
    table.add({"Errors"}, [](const LatencyRow& row) { return format_count(row.times.errors); });
  table.add({"Unfinished"}, [](const LatencyRow& row) { return format_count(row.times.unfinished); });
  table.add({heading, true}, [](const LatencyRow& row) { return printable(row.times.span.name); });
  out.print("\n{}\n", table.headings());
  for (const LatencyRow& row : rows) out.print("{}\n", table.line(row));
}

void write_call_cost(Sink& out, std::span<const LatencyRow> rows, std::string_view what) {
  if (rows.empty()) return;
  const auto range = [&](u64 CallCost::*part) {
    const auto [least, most] = std::ranges::minmax_element(rows, {}, [&](const auto& row) { return row.cost.*part; });
    const std::string text = format_duration(least->cost.*part);
    return least->cost.*part == most->cost.*part ? text : text + " to " + format_duration(most->cost.*part);
  };
  out.print("# Timing {} costs the target {}, of which {} is inside the times shown.\n", what,
            range(&CallCost::whole_ns), range(&CallCost::inside_ns));
}

void write_latency_histogram(Sink& out, const SpanTimes& times) {
  if (times.calls == 0) return;
  out.print("\n{}: {}", printable(times.span.name), count_of(times.calls, "call"));
  for (const ErrorCount& error : times.errors_by_number)
    out.print(", {} {}", format_count(error.calls), errno_text(error.number));
  if (times.interrupted != 0) out.print(", {} interrupted", format_count(times.interrupted));
  out.write("\n");

  constexpr u64 kBarWidth = 40;
  const std::vector<DurationHistogram::Range> ranges = times.durations.by_doubling();
  const u64 most = std::ranges::max(ranges, {}, &DurationHistogram::Range::count).count;
  const auto write_range = [&](const DurationHistogram::Range& range) {
    const std::string bar(round_up(range.count * kBarWidth, most) / most, '#');
    out.print("  {:>7} to {:>7}  {:>{}}{}{}\n", format_duration(range.from_ns), format_duration(range.below_ns),
              format_count(range.count), format_count(most).size(), bar.empty() ? "" : "  ", bar);
  };
  for (size_t index = 0; index < ranges.size(); ++index) {
    if (index != 0 && ranges[index - 1].below_ns != ranges[index].from_ns)
      write_range({ranges[index - 1].below_ns, ranges[index].from_ns});
    write_range(ranges[index]);
  }
}

void write_span_json(JsonWriter& json, const LatencyRow& row) {
  const SpanTimes& times = row.times;
  json.begin_object().field("name", times.span.name).field("kind", kind_text(times.span.kind));
  json.field("calls", times.calls).field("errors", times.errors).field("unfinished", times.unfinished);
  json.field("total_ns", times.total_ns);
  for (const auto& [name, percent] : kShownPercentiles)
    json.field(fmt::format("{}_ns", name), times.durations.percentile_ns(percent));
  json.field("max_ns", times.durations.max_ns()).field("lost", times.lost).field("interrupted", times.interrupted);
  json.field("cost_ns", row.cost.whole_ns).field("cost_inside_ns", row.cost.inside_ns);
  json.key("errors_by_name").begin_object();
  for (const ErrorCount& error : times.errors_by_number) json.field(errno_text(error.number), error.calls);
  json.end_object().key("histogram").begin_array();
  for (const DurationHistogram::Range& range : times.durations.by_doubling()) {
    json.begin_object().field("from_ns", range.from_ns).field("below_ns", range.below_ns);
    json.field("calls", range.count).end_object();
  }
  json.end_array().end_object();
}

}  // namespace

void write_latency_text(Sink& out, const LatencyResult& result) {
  const auto first_system_call =
      std::ranges::find(result.rows, SpanKind::SystemCall, [](const LatencyRow& row) { return row.times.span.kind; });
  const std::span<const LatencyRow> calls(result.rows.begin(), first_system_call);
  const std::span<const LatencyRow> system_calls(first_system_call, result.rows.end());
  out.print("# Timed for {}.\n", format_duration(result.measured_ns));
  if (result.stopped_for_cost) out.write("# Incomplete: timing was stopped early, because it cost too much.\n");
  if (result.lost != 0) out.print("# Incomplete: {} could not be timed.\n", count_of(result.lost, "call"));
  if (result.late_processes != 0) out.write("# Incomplete: some processes ran for a while without the probes.\n");
  if (result.rows.empty()) out.write("# The target made no system calls.\n");
  write_call_cost(out, calls, "a call");
  write_call_cost(out, system_calls, "a system call");
  write_latency_table(out, calls, "Name");
  write_latency_table(out, system_calls, "System call");
  for (const LatencyRow& row : result.rows) write_latency_histogram(out, row.times);
}

void write_latency_json(Sink& out, const LatencyResult& result, const std::function<void(JsonWriter&)>& more) {
  JsonWriter json(out);
  json.begin_object().field("complete", result.complete()).field("lost", result.lost);
  json.field("stopped_for_cost", result.stopped_for_cost).field("late_processes", result.late_processes);
  json.field("measured_ns", result.measured_ns).key("spans").begin_array();
  for (const LatencyRow& row : result.rows) write_span_json(json, row);
  json.end_array();
  if (more) more(json);
  json.end_object();
}

}  // namespace prof
