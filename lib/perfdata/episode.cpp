#include "perfdata/episode.h"

#include "base/packing.h"
#include "perfdata/recording.h"

namespace prof {

// Far more than a recorder stores. It bounds what a damaged count can make a reader allocate.
constexpr u64 kLongestEpisodeList = 1 << 16;

void packed_fields(MaybeConst<PressureLine> auto& line, auto&& visit) {
  visit(line.resource, line.kind, line.avg10, line.avg60, line.avg300, line.total_ns, line.recent_ns);
}
void packed_fields(MaybeConst<FreeBlocks> auto& zone, auto&& visit) { visit(zone.node, zone.zone, zone.by_order); }
void packed_fields(MaybeConst<CgroupMemory> auto& cgroup, auto&& visit) {
  visit(cgroup.path, cgroup.usage, cgroup.usage_before, cgroup.limit, cgroup.high, cgroup.anon, cgroup.file,
        cgroup.swap, cgroup.events, cgroup.recent_events, cgroup.pressure);
}
void packed_fields(MaybeConst<ProcessMemory> auto& process, auto&& visit) {
  visit(process.pid, process.name, process.resident, process.resident_before, process.anon, process.born, process.gone);
}
void packed_fields(MaybeConst<MemoryState> auto& memory, auto&& visit) {
  visit(memory.machine_span_ns, memory.meminfo, memory.vmstat, memory.vmstat_before, memory.pressure,
        memory.free_blocks, memory.cgroup_span_ns, memory.cgroups, memory.process_span_ns, memory.processes);
}
void packed_fields(MaybeConst<Episode> auto& episode, auto&& visit) {
  auto& firing = episode.firing;
  visit(firing.trigger, firing.source, firing.detail, firing.time_ns, episode.wall_ns, episode.before_ns,
        episode.after_ns, episode.held_before_ns, episode.held_after_ns, episode.overwritten, episode.memory);
}

Buffer encode_episode(const Episode& episode) {
  Buffer content;
  Packer{Encoder(content), Structures::Sized}.put(episode);
  return content;
}

std::optional<Episode> decode_episode(Bytes content) {
  Episode episode;
  Unpacker decoder{Cursor(content), Structures::Sized, kLongestEpisodeList};
  decoder.take(episode);
  if (decoder.in.overran()) return std::nullopt;
  return episode;
}

std::optional<Episode> find_episode(const Recording& recording) {
  for (const Attachment& attachment : recording.attachments()) {
    if (attachment.kind == AttachmentKind::Episode) return decode_episode(attachment.content);
  }
  return std::nullopt;
}

}  // namespace prof
