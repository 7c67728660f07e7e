#include "base/json.h"
#include "quality/remedies.h"
#include "views/lock_view.h"
#include "views/report.h"
#include "views/wall_view.h"

namespace prof {
namespace {

void write_row(JsonWriter& json, const Table& table, const Table::Row& row, const Grouping& grouping, bool has_calls) {
  json.begin_object();
  bool has_host = has_sort_key(table.keys(), "host");
  for (size_t key = 0; key < table.keys().size(); ++key) {
    const Cell& cell = table.cell(row, key);
    json.key(table.keys()[key]->name);
    cell.number ? json.value(*cell.number) : json.value(cell.name);
    if (cell.number && !cell.name.empty() && !std::exchange(has_host, true)) json.field("host", cell.name);
    if (cell.in_kernel) json.field("kernel", *cell.in_kernel);
    if (cell.inlined) json.field("inlined", true);
  }
  json.field("samples", row.self.samples).field("period", row.self.period);
  if (has_calls) json.field("calls", row.self.calls);
  if (grouping.children) json.field("children_samples", row.total.samples).field("children_period", row.total.period);
  json.end_object();
}

}  // namespace

void write_quality(JsonWriter& json, const Quality& quality) {
  json.key("quality").begin_object().field("summary", summarize(quality));
  json.field("samples", quality.kept).field("lost", quality.lost);
  json.field("chosen_samples", quality.wall ? std::nullopt : std::optional(quality.chosen));
  const auto write_share = [&](std::string_view key, u64 EventQuality::*part, u64 EventQuality::*whole) {
    json.key(key);
    quality.sum(whole) == 0 ? json.null() : json.value(quality.sum(part) / quality.sum(whole));
  };
  write_share("whole_stacks", &EventQuality::whole, &EventQuality::with_stacks);
  write_share("cut_stacks", &EventQuality::cut, &EventQuality::with_stacks);
  if (quality.wall) write_share("without_stacks", &EventQuality::stackless, &EventQuality::with_stacks);
  json.field("frame_pointers_only", quality.plain_walk);
  write_share("named_samples", &EventQuality::named, &EventQuality::all);
  write_share("unnamed_callers", &EventQuality::unnamed_callers, &EventQuality::with_stacks);
  json.field("kernel_hidden", quality.kernel_hidden).field("cpu_clock_fallback", quality.clock_fallback);
  json.field("too_few_samples", quality.too_few_samples).field("margin_points", quality.margin);
  json.key("missing_frames").begin_array();
  for (const auto& [gap, samples] : quality.gaps) {
    const Diagnosis why = diagnose_gap(gap.first, gap.second);
    json.begin_object().field("language", name_of(gap.first)).field("cause", why.cause).field("samples", samples);
    json.field("message", why.reason).field("remedy", why.remedy).end_object();
  }
  json.end_array();
  json.key("shortfalls").begin_array();
  for (const Shortfall& shortfall : quality.shortfalls) {
    json.begin_object().field("kind", shortfall.kind);
    if (!shortfall.cause.empty())
      json.field("cause", shortfall.cause).field("binary", shortfall.binary).field("samples", shortfall.samples);
    json.field("message", shortfall.notice.message).field("remedy", shortfall.notice.remedy).end_object();
  }
  json.end_array().end_object();
}

void write_notices(JsonWriter& json, std::string_view key, std::span<const Notice> notices) {
  json.key(key).begin_array();
  for (const Notice& notice : notices) {
    json.begin_object().field("message", notice.message).field("remedy", notice.remedy).end_object();
  }
  json.end_array();
}

void write_json_report(Sink& out, const Report& report, const ReportOptions& options) {
  const Profile& profile = report.profile;
  const FunctionNames names(profile, NameForm::Full);
  JsonWriter json(out);
  json.begin_object().field("complete", profile.damage.empty()).field("lost", profile.lost.samples);
  json.field("lost_side_band", profile.lost.side_band).field("throttles", profile.lost.throttles);
  json.field("kernel_hidden", profile.kernel_hidden);
  if (report.coverage) write_coverage(json, *report.coverage);
  if (report.episode) write_episode_json(json, *report.episode, report.reclaim);
  write_quality(json, report.quality);
  write_notices(json, "warnings", report.quality.warnings);
  write_notices(json, "damage", profile.damage);

  json.key("events").begin_array();
  for (u32 index = 0; index < profile.events.size(); ++index) {
    const Profile::Event& event = profile.events[index];
    json.begin_object().field("name", event.name);
    if (!event.cgroup.empty()) json.field("cgroup", event.cgroup);
    json.field("samples", event.total.samples).field("period", event.total.period);
    json.field("unfiltered_samples", report.unfiltered[index].samples);
    json.field("unfiltered_period", report.unfiltered[index].period);
    if (event.timed_calls) json.field("unit", "ns");
    if (event.wall) write_thread_times(json, profile, index);
    if (event.wall) write_locks_and_wakers(json, profile, names, index);
    json.key("rows").begin_array();
    const Table table(profile, names, index, options.grouping);
    const u64 least = period_at(options.percent_limit, whole_period(report, index, options));
    for (const Table::Row& row : table.rows_reaching(least)) write_row(json, table, row, options.grouping, event.exact);
    json.end_array().end_object();
  }
  json.end_array().end_object();
}

}  // namespace prof
