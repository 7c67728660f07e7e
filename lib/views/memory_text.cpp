#include "base/text.h"
#include "base/units.h"
#include "views/memory_view.h"
#include "views/report.h"

namespace prof {
namespace {

constexpr size_t kMemoryRowsShown = 20;

struct MemoryCell {
  std::string_view heading;
  std::string text;
  bool is_name = false;
};
using MemoryLine = std::vector<MemoryCell>;

double ratio_of(u64 part, u64 whole) { return static_cast<double>(part) / static_cast<double>(whole); }

void add_figures(const MemoryEvent& event, const MemoryTable& table, const MemoryRow& row, MemoryLine& line) {
  const AccessCounts& counts = row.counts;
  const auto add = [&](std::string_view heading, u64 number) { line.push_back({heading, std::to_string(number)}); };
  const bool timed = table.kind != AccessKind::Branch && event.has_latency;
  line.push_back({timed ? "Latency" : "Share", fmt::format("{:.2f}%", table.percent(row))});
  if (table.kind == AccessKind::Branch) {
    add("Branches", counts.samples);
    add("Mispredicted", counts.misses);
    line.push_back({"Rate", fmt::format("{:.1f}%", 100 * ratio_of(counts.misses, counts.samples))});
    return;
  }
  add(table.kind == AccessKind::Load ? "Loads" : "Fetches", counts.samples);
  if (timed) line.push_back({"Mean cycles", fmt::format("{:.1f}", ratio_of(counts.latency_cycles, counts.samples))});
  if (table.kind == AccessKind::Fetch && !event.registers.early_zen3) add("Cache misses", counts.misses);
  add("TLB misses", counts.tlb_misses);
  if (table.kind != AccessKind::Load) return;
  const auto* most = std::max_element(row.served.begin(), row.served.end());
  const std::string_view level = name_of(static_cast<MemoryLevel>(most - row.served.begin()));
  if (table.subject == MemoryTable::Subject::Level) return line.push_back({"Served by", std::string(level), true});
  line.push_back({"Most served by", fmt::format("{} ({:.0f}%)", level, 100 * ratio_of(*most, counts.samples)), true});
}

void add_code(const Profile& profile, const FunctionNames& names, LocationId id, bool exact, MemoryLine& line) {
  const FunctionId function = function_at(profile, id);
  const Profile::Location& location = profile.locations[id];
  const FunctionName& name = names.of(function);
  std::string symbol = fmt::format("[{}] {}", name.in_kernel ? 'k' : '.', name.shown);
  if (exact && !profile.functions[function].symbol.empty())
    symbol += fmt::format("+{:#x}", location.offset - profile.functions[function].start);
  line.push_back({"Shared Object", printable(profile.images[location.image].name), true});
  line.push_back({"Symbol", std::move(symbol), true});
}

void add_data(const DataPlace& place, bool exact, MemoryLine& line) {
  line.push_back({"Pid", place.pid == kNoTask ? "-" : std::to_string(place.pid)});
  if (exact) line.push_back({"Address", fmt::format("{:#x}", place.address)});
  line.push_back({"Mapping", printable(place.mapping), true});
  std::string symbol = printable(place.symbol.name);
  if (exact && !symbol.empty()) symbol += fmt::format("+{:#x}", place.symbol.offset);
  line.push_back({"Variable", symbol.empty() ? "-" : std::move(symbol), true});
}

void write_memory_lines(Sink& out, std::span<const MemoryLine> lines, bool with_headings) {
  if (lines.empty()) return;
  std::vector<size_t> widths;
  for (const MemoryCell& cell : lines.front()) widths.push_back(cell.heading.size());
  for (const MemoryLine& line : lines) {
    for (size_t column = 0; column < line.size(); ++column)
      widths[column] = std::max(widths[column], line[column].text.size());
  }
  const auto write = [&](const MemoryLine& line, bool headings) {
    out.write(headings ? "#" : " ");
    for (size_t column = 0; column < line.size(); ++column) {
      const std::string_view text = headings ? line[column].heading : line[column].text;
      if (column + 1 == line.size()) {
        out.print(" {}\n", text);
      } else if (line[column].is_name) {
        out.print(" {:<{}} ", text, widths[column]);
      } else {
        out.print(" {:>{}} ", text, widths[column]);
      }
    }
  };
  if (with_headings) write(lines.front(), true);
  for (const MemoryLine& line : lines) write(line, false);
}

void write_memory_table(Sink& out, const MemoryProfile& memory, const FunctionNames& names, const MemoryEvent& event,
                        const MemoryTable& table, const MemoryViewOptions& options) {
  using Subject = MemoryTable::Subject;
  const size_t shown = options.percent_limit ? table.rows.size() : std::min(table.rows.size(), kMemoryRowsShown);
  std::vector<MemoryLine> lines;
  for (const MemoryRow& row : table.rows.first(shown)) {
    MemoryLine& line = lines.emplace_back();
    add_figures(event, table, row, line);
    if (table.subject == Subject::Code || table.subject == Subject::Function) {
      add_code(memory.profile, names, row.subject, table.subject == Subject::Code, line);
    } else if (table.subject != Subject::Level) {
      add_data(memory.data[row.subject], table.subject == Subject::Data, line);
    }
  }
  out.write("\n");
  if (!options.quiet) out.print("# {}\n", table.title);
  write_memory_lines(out, lines, !options.quiet);
  if (shown < table.all_rows && !options.quiet)
    out.print("# {} not shown; --percent-limit 0 shows all\n", count_of(table.all_rows - shown, "row"));
}

void write_memory_heading(Sink& out, const MemoryProfile& memory, const MemoryEvent& event, bool relative) {
  constexpr std::string_view kKinds[] = {"Loads", "Stores", "Branches", "Completed fetches"};
  write_event_heading(out, memory.profile.events[event.event], memory.filtered.totals_before[event.event], relative);
  bool any = false;
  for (size_t index = 0; index < std::size(kKinds); ++index) {
    const AccessCounts& counts = event.chosen[index];
    const auto kind = static_cast<AccessKind>(index);
    if (counts.samples == 0) continue;
    any = true;
    out.print("# {}: {}", kKinds[index], format_count(counts.samples));
    if (kind == AccessKind::Branch) {
      out.print("; {} mispredicted\n", format_count(counts.misses));
      continue;
    }
    if (kind != AccessKind::Store && event.has_latency)
      out.print("; {} of latency", count_of(counts.latency_cycles, "cycle"));
    if (event.registers.kind != IbsKind::None) out.print("; {} missed the L1 TLB", format_count(counts.l1_tlb_misses));
    out.print("; {} missed every TLB\n", format_count(counts.tlb_misses));
  }
  if (!any && memory.profile.events[event.event].total.samples != 0)
    out.write("# None of them describes a memory access\n");
}

}  // namespace

void write_memory_text(Sink& out, const MemoryProfile& memory, const MemoryViewOptions& options) {
  const FunctionNames names(memory.profile, options.full_names ? NameForm::Full : NameForm::Short);
  if (!options.quiet) {
    out.print("# Lost samples: {}\n", format_count(memory.profile.lost.samples));
    for (const Notice& notice : memory_warnings(memory)) write_warning(out, notice);
  }
  for (const MemoryEvent& event : memory.events) {
    if (!options.quiet) {
      out.write("\n");
      write_memory_heading(out, memory, event, options.relative);
    }
    for (const MemoryTable& table : memory_tables(event, options)) {
      if (table.all_rows != 0) write_memory_table(out, memory, names, event, table, options);
    }
  }
}

}  // namespace prof
