#include "web/page_data.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "base/text.h"
#include "export/exported_events.h"
#include "web/flame_model.h"

namespace prof {
namespace {

// Each becomes a picker.
struct PageFacet {
  std::string_view sort_key;
  std::string_view label;
  bool always = false;  // even with only one value
};
constexpr PageFacet kPageFacets[] = {{"host", "Host"},        {"comm", "Command"},        {"pid", "Process"},
                                     {"tid", "Thread", true}, {"cgroup", "Cgroup", true}, {"state", "State"}};

struct PageContext {
  u32 event = 0;
  std::array<std::string, std::size(kPageFacets)> values;
  auto operator<=>(const PageContext&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct PageRow {
  u32 context = 0;
  u32 stack = 0;
  u16 slice = 0;
  u64 samples = 0;
  u64 period = 0;

  auto key() const { return std::tie(context, stack, slice); }
};

struct PageRows {
  std::vector<PageContext> contexts;
  std::vector<PageRow> rows;  // in order of their keys, which all differ
};

void sort_and_merge(std::vector<PageRow>& rows) {
  std::sort(rows.begin(), rows.end(), [](const PageRow& a, const PageRow& b) { return a.key() < b.key(); });
  size_t kept = 0;
  for (const PageRow& row : rows) {
    if (kept > 0 && rows[kept - 1].key() == row.key()) {
      rows[kept - 1].samples += row.samples;
      rows[kept - 1].period += row.period;
    } else {
      rows[kept++] = row;
    }
  }
  rows.resize(kept);
}

PageRows make_page_rows(const Profile& profile, const FunctionNames& names, const FlameModel& model) {
  SortKeys keys;
  for (const PageFacet& facet : kPageFacets) keys.push_back(parse_sort_keys(facet.sort_key)->front());
  CellSource source(profile, names);
  std::map<PageContext, u32> contexts;
  absl::flat_hash_map<std::tuple<u32, u32, u32, ThreadState>, u32> by_ids;
  PageRows page;
  page.rows.reserve(profile.entries.size());
  for (size_t index = 0; index < profile.entries.size(); ++index) {
    const Profile::Entry& entry = profile.entries[index];
    const auto [found, added] = by_ids.try_emplace({entry.event, entry.thread, entry.cgroup, entry.state});
    if (added) {
      PageContext context{.event = entry.event};
      for (size_t key = 0; key < keys.size(); ++key) context.values[key] = keys[key]->of_entry(source, entry).shown;
      found->second = contexts.try_emplace(std::move(context), static_cast<u32>(contexts.size())).first->second;
    }
    page.rows.push_back(
        {found->second, model.rows.row_of_entry(index), entry.slice, entry.weight.samples, entry.weight.period});
  }
  std::vector<u32> renumbered(contexts.size());
  for (const auto& [context, id] : contexts) {
    renumbered[id] = static_cast<u32>(page.contexts.size());
    page.contexts.push_back(context);
  }
  for (PageRow& row : page.rows) row.context = renumbered[row.context];
  sort_and_merge(page.rows);
  return page;
}

u64 usual_period(const Profile::Event& event) { return event.total.period / std::max<u64>(event.total.samples, 1); }

i64 seconds_east_at(u64 unix_ns) {
  const auto seconds = static_cast<std::time_t>(unix_ns / kNsPerSecond);
  std::tm local{};
  ::localtime_r(&seconds, &local);
  return local.tm_gmtoff;
}

// With a Coverage, the Profile's times are on the wall clock already.
void write_page_clock(JsonWriter& json, const Report& report, u64 to_wall_ns) {
  const TimeRange& times = report.profile.times;
  const u64 start_ns = times.first_ns + (report.coverage ? 0 : to_wall_ns);
  const u64 span_ns = times.last_ns - times.first_ns;
  json.key("clock").begin_object().field("startNs", std::to_string(start_ns));
  json.field("chooses", report.coverage.has_value()).key("zones").begin_array();
  // Zones change on a quarter of an hour.
  constexpr u64 kQuarterNs = 900 * kNsPerSecond;
  const u64 step_ns = kQuarterNs * (1 + span_ns / kQuarterNs / 10'000);
  std::optional<i64> east;
  for (u64 at_ns = 0; at_ns <= span_ns; at_ns += step_ns - (start_ns + at_ns) % kQuarterNs) {
    const i64 now_east = seconds_east_at(start_ns + at_ns);
    if (std::exchange(east, now_east) != now_east) json.begin_array().value(at_ns).value(now_east).end_array();
  }
  json.end_array().key("gaps").begin_array();
  for (const Coverage::Gap& gap :
       report.coverage ? std::span(report.coverage->gaps) : std::span<const Coverage::Gap>()) {
    const u64 since_ns = std::max(gap.span.since_ns, start_ns);
    const u64 until_ns = std::min(gap.span.until_ns, start_ns + span_ns);
    if (since_ns >= until_ns) continue;
    json.begin_array().value(since_ns - start_ns).value(until_ns - start_ns).value(printable(gap.source)).end_array();
  }
  json.end_array().end_object();
}

void write_page_summary(JsonWriter& json, const Report& report, const WebOptions& options) {
  json.field("title", printable(options.title)).field("quality", summarize(report.quality));
  json.key("warnings").begin_array();
  for (const Notice& notice : warnings_of(report)) {
    json.begin_object().field("message", printable(notice.message)).field("remedy", notice.remedy).end_object();
  }
  json.end_array();
  Sink episode;
  if (report.coverage) {
    for (const std::string& line : describe_coverage(*report.coverage)) episode.print("# {}\n", line);
  }
  if (report.episode) write_episode_summary(episode, *report.episode, report.reclaim);
  json.field("episode", episode.text());
  // As text, since a script's numbers hold nanoseconds for only 104 days.
  json.field("firstNs", std::to_string(report.profile.times.first_ns));
  json.field("lastNs", std::to_string(report.profile.times.last_ns));
  const u64 to_wall_ns = options.clock ? options.clock->wall_ns - options.clock->clock_ns : 0;
  json.field("triggerNs",
             report.episode ? std::to_string(report.episode->firing.time_ns + (report.coverage ? to_wall_ns : 0)) : "");
  if (report.profile.slices > 1 && (report.coverage || options.clock)) write_page_clock(json, report, to_wall_ns);
  json.field("slices", report.profile.slices);
}

void write_page_events(JsonWriter& json, const Report& report) {
  json.key("events").begin_array();
  for (size_t index = 0; index < report.profile.events.size(); ++index) {
    const Profile::Event& event = report.profile.events[index];
    json.begin_object()
        .field("name", printable(event.cgroup.empty() ? event.name : event.name + " in " + event.cgroup))
        .field("samples", event.total.samples)
        .field("unfilteredPeriod", report.unfiltered[index].period)
        .field("usualPeriod", usual_period(event))
        .field("nanoseconds", counts_nanoseconds(event))
        .field("wall", event.wall)
        .field("calls", event.timed_calls)
        .field("timed", report.profile.slices > 1 && !event.traced && (event.attr.sample_type & PERF_SAMPLE_TIME) != 0)
        .end_object();
  }
  json.end_array();
}

void write_page_frames(JsonWriter& json, const FlameModel& model) {
  json.key("frames").begin_array();
  for (const FlameFrame& frame : model.labels) {
    json.begin_array().value(frame.shown).value(frame.full == frame.shown ? "" : frame.full).value(frame.binary);
    json.value(static_cast<int>(frame.kind)).value(frame.inlined).end_array();
  }
  json.end_array();
}

void write_page_contexts(JsonWriter& json, const PageRows& page) {
  json.key("facets").begin_array();
  for (const PageFacet& facet : kPageFacets)
    json.begin_object().field("label", facet.label).field("always", facet.always).end_object();
  std::vector<u64> row_counts(page.contexts.size());
  for (const PageRow& row : page.rows) ++row_counts[row.context];
  json.end_array().key("contexts").begin_array();
  for (size_t index = 0; index < page.contexts.size(); ++index) {
    json.begin_object().field("event", page.contexts[index].event).field("rows", row_counts[index]);
    json.key("values").begin_array();
    for (const std::string& value : page.contexts[index].values) json.value(value);
    json.end_array().end_object();
  }
  json.end_array();
}

void append_stack_columns(std::string& out, const FlameModel& model) {
  std::array<std::string, 3> columns;
  std::span<const u32> before;
  for (const std::span<const u32> stack : model.rows.all()) {
    const auto shared = static_cast<size_t>(std::ranges::mismatch(stack, before).in1 - stack.begin());
    protozero::add_varint_to_buffer(&columns[0], shared);
    protozero::add_varint_to_buffer(&columns[1], stack.size() - shared);
    for (const u32 frame : stack.subspan(shared)) protozero::add_varint_to_buffer(&columns[2], frame);
    before = stack;
  }
  for (const std::string& column : columns) out += column;
}

void append_row_columns(std::string& out, const Profile& profile, const PageRows& page) {
  std::array<std::string, 4> columns;
  PageRow before;
  for (const PageRow& row : page.rows) {
    if (row.context != before.context) before = {};
    const u64 usual = row.samples * usual_period(profile.events[page.contexts[row.context].event]);
    protozero::add_varint_to_buffer(&columns[0], row.stack - before.stack);
    protozero::add_varint_to_buffer(&columns[1], row.slice - (row.stack == before.stack ? before.slice : 0));
    protozero::add_varint_to_buffer(&columns[2], row.samples);
    protozero::add_varint_to_buffer(&columns[3], row.period == usual ? 0 : row.period + 1);
    before = row;
  }
  for (const std::string& column : columns) out += column;
}

}  // namespace

std::string encode_page_data(const Report& report, const WebOptions& options) {
  const FunctionNames names(report.profile, options.names);
  const FlameModel model = make_flame_model(report.profile, names);
  const PageRows page = make_page_rows(report.profile, names, model);
  Sink head;
  {
    JsonWriter json(head);
    json.begin_object().field("stacks", model.rows.all().size());
    write_page_summary(json, report, options);
    write_page_events(json, report);
    write_page_frames(json, model);
    write_page_contexts(json, page);
    json.end_object();
  }
  std::string data = head.text();
  append_stack_columns(data, model);
  append_row_columns(data, report.profile, page);
  return data;
}

}  // namespace prof
