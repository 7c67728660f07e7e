#include "views/memory_view.h"

#include "base/units.h"
#include "quality/quality.h"
#include "views/report.h"

namespace prof {

std::vector<MemoryTable> memory_tables(const MemoryEvent& event, const MemoryViewOptions& options) {
  using Subject = MemoryTable::Subject;
  std::vector<MemoryTable> tables = {
      {"levels", "Where loads were served", Subject::Level, AccessKind::Load, event.levels},
      {"code", "Loads by code address", Subject::Code, AccessKind::Load, event.code},
      {"objects", "Loads by variable or mapping", Subject::Object, AccessKind::Load, event.objects},
      {"data", "Loads by data address", Subject::Data, AccessKind::Load, event.data},
      {"branches", "Branch mispredictions by function", Subject::Function, AccessKind::Branch, event.branches},
      {"fetches", "Instruction fetches by function", Subject::Function, AccessKind::Fetch, event.fetches}};
  for (MemoryTable& table : tables) {
    table.whole_cost = (options.relative ? event.chosen : event.unfiltered)[static_cast<size_t>(table.kind)].cost;
    table.all_rows = table.rows.size();
    if (table.subject == Subject::Level) continue;
    const auto reaches = [&](const MemoryRow& row) { return table.percent(row) >= options.percent_limit.value_or(0); };
    table.rows = {table.rows.begin(), std::partition_point(table.rows.begin(), table.rows.end(), reaches)};
  }
  return tables;
}

std::vector<Notice> memory_warnings(const MemoryProfile& memory) {
  u64 samples = 0;
  for (const Weight& total : memory.filtered.totals_before) samples += total.samples;
  Quality quality = assess_quality(memory.profile, samples);
  std::erase_if(quality.shortfalls, [](const Shortfall& shortfall) { return shortfall.kind == "cut_stacks"; });
  std::vector<Notice> warnings = warnings_of({.profile = memory.profile, .quality = std::move(quality)});
  for (const MemoryEvent& event : memory.events) {
    const std::string& name = memory.profile.events[event.event].name;
    if (!event.has_latency && !event.levels.empty())
      warnings.push_back({fmt::format("{} has no latencies, so loads are ranked by number", name), "record with -W"});
    if (event.without_code_address != 0) {
      warnings.push_back({fmt::format("no function is given the {} of {} whose address IBS marked as invalid",
                                      count_of(event.without_code_address, "sample"), name)});
    }
  }
  return warnings;
}

}  // namespace prof
