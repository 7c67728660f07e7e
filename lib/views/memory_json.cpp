#include "base/json.h"
#include "views/memory_view.h"
#include "views/report.h"

namespace prof {
namespace {

// What the hardware does not tell is left out.
void write_access_counts(JsonWriter& json, const MemoryEvent& event, AccessKind kind, const AccessCounts& counts) {
  json.field("samples", counts.samples);
  if (kind == AccessKind::Branch) {
    json.field("mispredicted", counts.misses);
    return;
  }
  if (kind != AccessKind::Store && event.has_latency) json.field("latency", counts.latency_cycles);
  if (kind == AccessKind::Fetch && !event.registers.early_zen3) json.field("cache_misses", counts.misses);
  if (event.registers.kind != IbsKind::None) json.field("l1_tlb_misses", counts.l1_tlb_misses);
  json.field("tlb_misses", counts.tlb_misses);
}

void write_memory_subject(JsonWriter& json, const MemoryProfile& memory, const FunctionNames& names,
                          MemoryTable::Subject subject, u32 id) {
  using Subject = MemoryTable::Subject;
  const Profile& profile = memory.profile;
  if (subject == Subject::Level) {
    json.field("level", name_of(static_cast<MemoryLevel>(id)));
  } else if (subject == Subject::Code || subject == Subject::Function) {
    const FunctionId function = profile.function_at(id);
    const Profile::Location& location = profile.locations[id];
    json.field("dso", profile.images[location.image].name).field("sym", names.of(function).full);
    json.field("kernel", names.of(function).in_kernel);
    if (subject == Subject::Function) return;
    json.field("address", fmt::format("{:#x}", location.offset));
    json.field("offset", location.offset - profile.functions[function].start);
  } else {
    const DataPlace& place = memory.data[id];
    if (place.pid != kNoTask) json.field("pid", place.pid);
    json.field("mapping", place.mapping);
    if (!place.symbol.name.empty()) json.field("sym", place.symbol.name);
    if (subject == Subject::Object) return;
    json.field("address", fmt::format("{:#x}", place.address));
    if (!place.symbol.name.empty()) json.field("offset", place.symbol.offset);
  }
}

void write_served(JsonWriter& json, const MemoryRow& row) {
  json.key("served").begin_object();
  for (size_t level = 0; level < kMemoryLevels; ++level) {
    if (row.served[level] != 0) json.field(name_of(static_cast<MemoryLevel>(level)), row.served[level]);
  }
  json.end_object();
}

}  // namespace

void write_memory_json(Sink& out, const MemoryProfile& memory, const MemoryViewOptions& options) {
  constexpr std::string_view kKinds[] = {"loads", "stores", "branches", "fetches"};
  const Profile& profile = memory.profile;
  const FunctionNames names(profile, NameForm::Full);
  JsonWriter json(out);
  json.begin_object().field("complete", profile.damage.empty()).field("lost", profile.lost.samples);
  write_notices(json, "warnings", memory_warnings(memory));
  write_notices(json, "damage", profile.damage);
  json.key("events").begin_array();
  for (const MemoryEvent& event : memory.events) {
    const Profile::Event& recorded = profile.events[event.event];
    json.begin_object().field("name", recorded.name);
    if (!recorded.cgroup.empty()) json.field("cgroup", recorded.cgroup);
    json.field("samples", recorded.total.samples);
    json.field("unfiltered_samples", memory.filtered.totals_before[event.event].samples);
    json.field("without_code_address", event.without_code_address).key("totals").begin_object();
    for (size_t kind = 0; kind < std::size(kKinds); ++kind) {
      if (event.chosen[kind].samples == 0) continue;
      write_access_counts(json.key(kKinds[kind]).begin_object(), event, static_cast<AccessKind>(kind),
                          event.chosen[kind]);
      json.end_object();
    }
    json.end_object();
    for (const MemoryTable& table : memory_tables(event, options)) {
      json.key(table.key).begin_array();
      for (const MemoryRow& row : table.rows) {
        write_memory_subject(json.begin_object(), memory, names, table.subject, row.subject);
        write_access_counts(json.field("percent", table.percent(row)), event, table.kind, row.counts);
        if (table.kind == AccessKind::Load && table.subject != MemoryTable::Subject::Level) write_served(json, row);
        json.end_object();
      }
      json.end_array();
    }
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace prof
