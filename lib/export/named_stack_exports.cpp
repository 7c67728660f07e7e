// The formats whose stacks are lists of names: folded and speedscope.
#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "export/stack_exports.h"
#include "profile/stack_rows.h"

namespace prof {
namespace {

// Each row starts with its command.
LabelledStacks<std::string> name_stacks(const StackExport& source) {
  const Profile& profile = source.profile;
  const FunctionNames names(profile, source.form);
  const auto of_thread = [](const Profile::Thread& thread) {
    return thread.comm.empty() ? "[unknown]" : printable(thread.comm);
  };
  // A bare offset would mean nothing without its binary, and would split a flame graph into a tower for each.
  const auto of_frame = [&](ShownFrame frame) {
    if (!frame.function || !profile.functions[*frame.function].symbol.empty()) return frame.name(names).shown;
    const std::string binary = printable(profile.images[profile.functions[*frame.function].image].name);
    return binary.starts_with('[') ? binary : "[" + binary + "]";
  };
  std::vector<u32> events;
  for (const ExportedEvent& event : source.events)
    events.insert(events.end(), event.members.begin(), event.members.end());
  return {profile, events, of_thread, of_frame};
}

std::string escape_semicolons(std::string_view name) {
  std::string text;
  for (const char c : name) text += c == ';' ? std::string_view("\\x3b") : std::string_view(&c, 1);
  return text;
}

// Readers take a line that ends in two numbers for a comparison of two profiles.
void escape_final_number(std::string& line) {
  const size_t last = line.find_last_not_of("0123456789.");
  if (last != std::string::npos && line[last] == ' ') line.replace(last, 1, "\\x20");
}

// The most by which a frame of the rows' flame graph has another share of the samples than of the period, in points.
double widest_share_gap(std::span<const StackRows::Row> rows, Weight total) {
  if (total.period == 0) return 0;
  double widest = 0;
  double gap = 0;              // of the rows so far
  std::vector<double> opened;  // `gap` where each frame of the last row began
  const auto close_beyond = [&](size_t depth) {
    for (; opened.size() > depth; opened.pop_back()) widest = std::max(widest, std::abs(gap - opened.back()));
  };
  std::span<const u32> before;
  for (const StackRows::Row& row : rows) {
    close_beyond(static_cast<size_t>(std::ranges::mismatch(before, row.numbers).in1 - before.begin()));
    opened.resize(row.numbers.size(), gap);
    gap += static_cast<double>(row.weight.samples) / static_cast<double>(total.samples) -
           static_cast<double>(row.weight.period) / static_cast<double>(total.period);
    before = row.numbers;
  }
  close_beyond(0);
  return 100 * widest;
}

void warn_of_uneven_periods(std::span<const StackRows::Row> rows, Weight total, std::vector<Notice>& notices) {
  constexpr double kTolerablePoints = 1;
  const double gap = widest_share_gap(rows, total);
  if (gap <= kTolerablePoints) return;
  notices.push_back(
      {fmt::format("the samples have unequal periods, so shares of their counts are up to {:.1f} points from report's",
                   gap),
       "give --period to count events, as report does"});
}

}  // namespace

Status write_folded(Sink& out, const StackExport& source) {
  if (source.events.empty()) return {};
  constexpr u64 kNsPerCount = 1000;
  const ExportedEvent& event = source.events.front();
  const LabelledStacks<std::string> stacks = name_stacks(source);
  std::vector<std::string> names;
  for (const std::string& name : stacks.labels) escape_final_number(names.emplace_back(escape_semicolons(name)));

  std::string line;
  u64 carried_ns = kNsPerCount / 2;  // so that the lines add up to the whole, rounded
  const std::vector<StackRows::Row> rows = stacks.rows.weighed(event.members);
  // One sample of a software event that counts hits may stand for many.
  const Attr& attr = source.profile.events[event.members.front()].attr;
  const bool is_timed = event.wall || event.timed_calls;
  const bool by_period = source.by_period || (attr.type == PERF_TYPE_SOFTWARE && !is_clock(attr) && !attr.freq &&
                                              attr.sample_period == 1 && !is_timed);
  if (source.notices && !by_period && !is_timed) warn_of_uneven_periods(rows, event.total, *source.notices);
  for (const StackRows::Row& row : rows) {
    u64 count = by_period ? row.weight.period : row.weight.samples;
    if (is_timed && !source.by_period) {
      count = (carried_ns + row.weight.period) / kNsPerCount;
      carried_ns = (carried_ns + row.weight.period) % kNsPerCount;
    }
    if (count == 0) continue;
    line.clear();
    for (const u32 number : row.numbers) line.append(names[number]).push_back(';');
    line.back() = ' ';
    line.append(std::to_string(count)).push_back('\n');
    out.write(line);
    if (out.failed()) break;
  }
  return {};
}

Status write_speedscope(Sink& out, const StackExport& source) {
  const LabelledStacks<std::string> stacks = name_stacks(source);
  JsonWriter json(out);
  json.begin_object().field("$schema", "https://www.speedscope.app/file-format-schema.json");
  json.field("exporter", "prof@" PROF_VERSION).field("name", printable(source.title));
  json.key("shared").begin_object().key("frames").begin_array();
  std::map<std::string, const SourceName*> sources;
  for (const Profile::Frame& frame : source.profile.frames) {
    const Profile::Function& function = source.profile.functions[frame.function];
    if (function.source && !function.source->file.empty()) sources[printable(function.symbol)] = function.source.get();
  }
  for (const std::string& name : stacks.labels) {
    json.begin_object().field("name", name);
    if (const auto found = sources.find(name); found != sources.end()) {
      json.field("file", printable(found->second->file));
      if (found->second->first_line != 0) json.field("line", found->second->first_line);
    }
    json.end_object();
  }
  json.end_array().end_object().key("profiles").begin_array();
  for (const ExportedEvent& event : source.events) {
    const std::vector<StackRows::Row> rows = stacks.rows.weighed(event.members);
    json.begin_object().field("type", "sampled").field("name", printable(event.name));
    json.field("unit", event.in_nanoseconds ? "nanoseconds" : "none");
    json.field("startValue", 0).field("endValue", event.total.period).key("samples").begin_array();
    for (const StackRows::Row& row : rows) {
      json.begin_array();
      for (const u32 number : row.numbers) json.value(number);
      json.end_array();
      if (out.failed()) return {};
    }
    json.end_array().key("weights").begin_array();
    for (const StackRows::Row& row : rows) json.value(row.weight.period);
    json.end_array().end_object();
  }
  json.end_array().end_object();
  return {};
}

}  // namespace prof
