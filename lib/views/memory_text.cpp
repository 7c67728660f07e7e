#include "base/text.h"
#include "base/units.h"
#include "views/memory_view.h"
#include "views/report.h"
#include "views/text_table.h"

namespace prof {
namespace {

constexpr size_t kMemoryRowsShown = 20;

using MemoryText = TextTable<MemoryRow>;

double ratio_of(u64 part, u64 whole) { return static_cast<double>(part) / static_cast<double>(whole); }

void add_figures(MemoryText& text, const MemoryEvent& event, const MemoryTable& table) {
  const auto add = [&](std::string_view heading, u64 AccessCounts::*number) {
    text.add({heading}, [number](const MemoryRow& row) { return std::to_string(row.counts.*number); });
  };
  const bool timed = table.kind != AccessKind::Branch && event.has_latency;
  text.add({timed ? "Latency" : "Share"},
           [&table](const MemoryRow& row) { return fmt::format("{:.2f}%", table.percent(row)); });
  if (table.kind == AccessKind::Branch) {
    add("Branches", &AccessCounts::samples);
    add("Mispredicted", &AccessCounts::misses);
    return text.add({"Rate"}, [](const MemoryRow& row) {
      return fmt::format("{:.1f}%", 100 * ratio_of(row.counts.misses, row.counts.samples));
    });
  }
  add(table.kind == AccessKind::Load ? "Loads" : "Fetches", &AccessCounts::samples);
  if (timed) {
    text.add({"Mean cycles"}, [](const MemoryRow& row) {
      return fmt::format("{:.1f}", ratio_of(row.counts.latency_cycles, row.counts.samples));
    });
  }
  if (table.kind == AccessKind::Fetch && !event.registers.early_zen3) add("Cache misses", &AccessCounts::misses);
  add("TLB misses", &AccessCounts::tlb_misses);
  if (table.kind != AccessKind::Load) return;
  const bool by_level = table.subject == MemoryTable::Subject::Level;
  text.add({by_level ? "Served by" : "Most served by", true}, [by_level](const MemoryRow& row) {
    const auto* most = std::max_element(row.served.begin(), row.served.end());
    const std::string level(name_of(static_cast<MemoryLevel>(most - row.served.begin())));
    return by_level ? level : fmt::format("{} ({:.0f}%)", level, 100 * ratio_of(*most, row.counts.samples));
  });
}

void add_code(MemoryText& text, const Profile& profile, const FunctionNames& names, bool exact) {
  text.add({"Shared Object", true}, [&profile](const MemoryRow& row) {
    return printable(profile.images[profile.locations[row.subject].image].name);
  });
  text.add({"Symbol", true}, [&profile, &names, exact](const MemoryRow& row) {
    const FunctionId id = profile.function_at(row.subject);
    const u64 offset = profile.locations[row.subject].offset - profile.functions[id].start;
    return names.of(id).with_level() +
           (exact && !profile.functions[id].symbol.empty() ? fmt::format("+{:#x}", offset) : "");
  });
}

void add_data(MemoryText& text, std::span<const DataPlace> places, bool exact) {
  const auto add = [&](TextColumn column, auto text_of) {
    text.add(column, [places, text_of](const MemoryRow& row) { return text_of(places[row.subject]); });
  };
  add({"Pid"}, [](const DataPlace& place) { return place.pid == kNoTask ? "-" : std::to_string(place.pid); });
  if (exact) add({"Address"}, [](const DataPlace& place) { return fmt::format("{:#x}", place.address); });
  add({"Mapping", true}, [](const DataPlace& place) { return printable(place.mapping); });
  add({"Variable", true}, [exact](const DataPlace& place) {
    const std::string offset = exact ? fmt::format("+{:#x}", place.symbol.offset) : "";
    return place.symbol.name.empty() ? "-" : printable(place.symbol.name) + offset;
  });
}

void write_memory_table(Sink& out, const MemoryProfile& memory, const FunctionNames& names, const MemoryEvent& event,
                        const MemoryTable& table, const MemoryViewOptions& options) {
  using Subject = MemoryTable::Subject;
  const size_t shown = options.percent_limit ? table.rows.size() : std::min(table.rows.size(), kMemoryRowsShown);
  MemoryText text(table.rows.first(shown));
  add_figures(text, event, table);
  if (table.subject == Subject::Code || table.subject == Subject::Function) {
    add_code(text, memory.profile, names, table.subject == Subject::Code);
  } else if (table.subject != Subject::Level) {
    add_data(text, memory.data, table.subject == Subject::Data);
  }
  out.write("\n");
  if (!options.quiet) out.print("# {}\n{}", table.title, shown == 0 ? "" : text.headings() + '\n');
  for (const MemoryRow& row : table.rows.first(shown)) out.print("{}\n", text.line(row));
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
