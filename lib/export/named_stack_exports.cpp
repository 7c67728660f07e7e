// The formats whose stacks are lists of names: folded and speedscope.
#include <absl/container/flat_hash_map.h>

#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "export/stack_exports.h"
#include "export/stack_rows.h"

namespace prof {
namespace {

// Numbers the commands and frames of an export by their names, in the names' order.
class NumberedNames {
 public:
  explicit NumberedNames(const StackExport& source) : profile_(source.profile), functions_(profile_, source.form) {
    const UsedParts used = find_used_parts(profile_, source.events);
    std::vector<u32> by_function(profile_.functions.size(), kUnnumbered);
    for (LocationId id = 0; id < used.locations.size(); ++id) {
      numbering_.first_number.push_back(static_cast<u32>(numbering_.numbers.size()));
      if (!used.locations[id]) continue;
      const std::span<const Profile::Frame> frames = profile_.frames_of(id);
      for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
        u32& number = by_function[frame->function];
        if (number == kUnnumbered) number = add(name_of(frame->function));
        numbering_.numbers.push_back(number);
      }
    }
    numbering_.first_number.push_back(static_cast<u32>(numbering_.numbers.size()));
    by_thread_.resize(used.threads.size(), kUnnumbered);
    for (size_t id = 0; id < by_thread_.size(); ++id) {
      const std::string& comm = profile_.threads[id].comm;
      if (used.threads[id]) by_thread_[id] = add(comm.empty() ? "[unknown]" : printable(comm));
    }
    numbering_.cut = used.has_cut_stack ? add(std::string(kCutFrame)) : kUnnumbered;
    numbering_.heading = [this](const Profile::Entry& entry) { return by_thread_[entry.thread]; };
    put_in_order();
  }

  const std::vector<std::string>& names() const { return names_; }
  StackRows rows_of(const ExportedEvent& event) const { return {profile_, event, numbering_}; }

 private:
  static constexpr u32 kUnnumbered = ~u32{0};

  // A bare offset would mean nothing without its binary, and would split a flame graph into a tower for each.
  std::string name_of(FunctionId id) const {
    const Profile::Function& function = profile_.functions[id];
    if (!function.symbol.empty()) return functions_.of(id).shown;
    const std::string binary = printable(profile_.images[function.image].name);
    return binary.starts_with('[') ? binary : "[" + binary + "]";
  }

  u32 add(std::string name) {
    const auto [found, added] = numbers_.try_emplace(name, names_.size());
    if (added) names_.push_back(std::move(name));
    return found->second;
  }

  void put_in_order() {
    std::vector<u32> ranks(names_.size());
    std::vector<std::string> sorted;
    for (const u32 number : order_by(names_.size(), [&](u32 at) { return std::string_view(names_[at]); })) {
      ranks[number] = static_cast<u32>(sorted.size());
      sorted.push_back(std::move(names_[number]));
    }
    names_ = std::move(sorted);
    const auto renumber = [&](u32& number) { number = number == kUnnumbered ? number : ranks[number]; };
    std::ranges::for_each(numbering_.numbers, renumber);
    std::ranges::for_each(by_thread_, renumber);
    renumber(numbering_.cut);
  }

  const Profile& profile_;
  FunctionNames functions_;
  absl::flat_hash_map<std::string, u32> numbers_;
  std::vector<std::string> names_;
  std::vector<u32> by_thread_;
  RowNumbering numbering_;
};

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
double widest_share_gap(const StackRows& rows, Weight total) {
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
    gap += static_cast<double>(row.samples) / static_cast<double>(total.samples) -
           static_cast<double>(row.period) / static_cast<double>(total.period);
    before = row.numbers;
  }
  close_beyond(0);
  return 100 * widest;
}

void warn_of_uneven_periods(const StackRows& rows, Weight total, std::vector<Notice>& notices) {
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
  const NumberedNames numbered(source);
  std::vector<std::string> names;
  for (const std::string& name : numbered.names()) escape_final_number(names.emplace_back(escape_semicolons(name)));

  std::string line;
  u64 carried_ns = kNsPerCount / 2;  // so that the lines add up to the whole, rounded
  const StackRows rows = numbered.rows_of(event);
  // One sample of a software event that counts hits may stand for many.
  const Attr& attr = source.profile.events[event.members.front()].attr;
  const bool by_period = source.by_period || (attr.type == PERF_TYPE_SOFTWARE && !is_clock(attr) && !attr.freq &&
                                              attr.sample_period == 1 && !event.wall);
  if (source.notices && !by_period && !event.wall) warn_of_uneven_periods(rows, event.total, *source.notices);
  for (const StackRows::Row& row : rows) {
    u64 count = by_period ? row.period : row.samples;
    if (event.wall && !source.by_period) {
      count = (carried_ns + row.period) / kNsPerCount;
      carried_ns = (carried_ns + row.period) % kNsPerCount;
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
  const NumberedNames numbered(source);
  JsonWriter json(out);
  json.begin_object().field("$schema", "https://www.speedscope.app/file-format-schema.json");
  json.field("exporter", "prof@" PROF_VERSION).field("name", printable(source.title));
  json.key("shared").begin_object().key("frames").begin_array();
  for (const std::string& name : numbered.names()) json.begin_object().field("name", name).end_object();
  json.end_array().end_object().key("profiles").begin_array();
  for (const ExportedEvent& event : source.events) {
    const StackRows rows = numbered.rows_of(event);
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
    for (const StackRows::Row& row : rows) json.value(row.period);
    json.end_array().end_object();
  }
  json.end_array().end_object();
  return {};
}

}  // namespace prof
