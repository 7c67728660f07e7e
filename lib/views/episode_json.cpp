#include "views/episode_view.h"

namespace prof {
namespace {

constexpr std::array<std::string_view, kReclaimKinds> kReclaimKeys = {"direct_reclaim", "cgroup_reclaim",
                                                                      "direct_compaction", "kswapd", "kcompactd"};

void write_figures(JsonWriter& json, std::string_view key, const MemoryFigures& figures) {
  json.key(key).begin_object();
  for (const auto& [name, value] : figures) json.field(name, value);
  json.end_object();
}

void write_pressure(JsonWriter& json, std::span<const PressureLine> lines) {
  const auto percent = [](u64 hundredths) { return static_cast<double>(hundredths) / 100; };
  json.key("pressure").begin_array();
  for (const PressureLine& line : lines) {
    json.begin_object().field("resource", line.resource).field("kind", line.kind).field("avg10", percent(line.avg10));
    json.field("avg60", percent(line.avg60)).field("avg300", percent(line.avg300)).field("total_ns", line.total_ns);
    json.field("recent_ns", line.recent_ns).end_object();
  }
  json.end_array();
}

void write_machine_memory(JsonWriter& json, const MemoryState& memory) {
  write_figures(json, "meminfo", memory.meminfo);
  json.field("machine_span_ns", memory.machine_span_ns).key("vmstat_change").begin_object();
  for (const auto& [name, value] : memory.vmstat) json.field(name, memory.vmstat_change(name));
  json.end_object();
  write_figures(json, "vmstat", memory.vmstat);
  write_pressure(json, memory.pressure);
  json.key("buddyinfo").begin_array();
  for (const FreeBlocks& zone : memory.free_blocks) {
    json.begin_object().field("node", zone.node).field("zone", zone.zone).key("free_blocks").begin_array();
    for (const u64 count : zone.by_order) json.value(count);
    json.end_array().end_object();
  }
  json.end_array();
}

void write_cgroup_memory(JsonWriter& json, const CgroupMemory& cgroup) {
  json.begin_object().field("path", cgroup.path).field("usage", cgroup.usage);
  json.field("growth", cgroup.usage && cgroup.usage_before ? std::optional(cgroup.growth()) : std::nullopt);
  json.field("limit", cgroup.limit).field("high", cgroup.high);
  json.field("anon", cgroup.anon).field("file", cgroup.file).field("swap", cgroup.swap);
  write_figures(json, "events", cgroup.events);
  write_figures(json, "recent_events", cgroup.recent_events);
  write_pressure(json, cgroup.pressure);
  json.end_object();
}

void write_process_memory(JsonWriter& json, const ProcessMemory& process) {
  json.begin_object().field("pid", process.pid).field("comm", process.name).field("resident", process.resident);
  json.field("anon", process.anon);
  json.field("growth", process.growth()).field("new", process.born).field("gone", process.gone).end_object();
}

void write_reclaim_times(JsonWriter& json, std::span<const ReclaimTime> times) {
  for (size_t kind = 0; kind < times.size(); ++kind) {
    json.key(kReclaimKeys[kind]).begin_object();
    json.field("samples", times[kind].samples).key("cpu_ns");
    times[kind].cycles == 0 ? json.value(times[kind].cpu_ns) : json.null().field("cycles", times[kind].cycles);
    json.end_object();
  }
}

void write_reclaim(JsonWriter& json, const Reclaim& reclaim) {
  json.key("reclaim").begin_object();
  if (!reclaim.unknown_because.empty()) {
    json.field("unknown_because", reclaim.unknown_because).end_object();
    return;
  }
  write_reclaim_times(json, reclaim.by_kind);
  json.key("processes").begin_array();
  for (const Reclaim::Stalled& process : reclaim.processes) {
    json.begin_object().field("pid", process.pid).field("comm", process.comm);
    if (!process.cgroup.empty()) json.field("cgroup", process.cgroup);
    write_reclaim_times(json, process.by_kind);
    json.end_object();
  }
  json.end_array().key("cgroups").begin_array();
  for (const Reclaim::Stalled& cgroup : reclaim.cgroups) {
    json.begin_object().field("path", cgroup.cgroup);
    write_reclaim_times(json, cgroup.by_kind);
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace

void write_episode_json(JsonWriter& json, const Episode& episode, const Reclaim& reclaim) {
  const Firing& firing = episode.firing;
  json.key("trigger").begin_object().field("name", firing.trigger).field("source", firing.source);
  json.field("detail", firing.detail).field("time_ns", firing.time_ns).field("unix_ns", episode.wall_ns);
  json.field("before_ns", episode.before_ns).field("after_ns", episode.after_ns);
  json.field("held_before_ns", episode.held_before_ns).field("held_after_ns", episode.held_after_ns);
  json.field("overwritten", episode.overwritten).end_object();

  const MemoryState& memory = episode.memory;
  json.key("memory").begin_object();
  write_machine_memory(json, memory);
  json.field("cgroup_span_ns", memory.cgroup_span_ns).key("cgroups").begin_array();
  for (const CgroupMemory& cgroup : memory.cgroups) write_cgroup_memory(json, cgroup);
  json.end_array().field("process_span_ns", memory.process_span_ns).key("processes").begin_array();
  for (const ProcessMemory& process : memory.processes) write_process_memory(json, process);
  json.end_array();
  write_reclaim(json, reclaim);
  json.end_object();
}

}  // namespace prof
