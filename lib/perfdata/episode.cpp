#include "perfdata/episode.h"

#include <concepts>

#include "base/cursor.h"
#include "perfdata/recording.h"

namespace prof {
namespace {

// Far more than a recorder stores. It bounds what a damaged count can make a reader allocate.
constexpr u64 kLongestEpisodeList = 1 << 16;

template <typename T, typename Plain>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Plain>;

// The layout of each group, for writing and reading alike. A group is stored with its size, so that a reader skips
// fields that were added at its end.
void episode_fields(MaybeConst<PressureLine> auto& line, auto visit) {
  visit(line.resource, line.kind, line.avg10, line.avg60, line.avg300, line.total_ns, line.recent_ns);
}
void episode_fields(MaybeConst<FreeBlocks> auto& zone, auto visit) { visit(zone.node, zone.zone, zone.by_order); }
void episode_fields(MaybeConst<CgroupMemory> auto& cgroup, auto visit) {
  visit(cgroup.path, cgroup.usage, cgroup.usage_before, cgroup.limit, cgroup.high, cgroup.anon, cgroup.file,
        cgroup.swap, cgroup.events, cgroup.recent_events, cgroup.pressure);
}
void episode_fields(MaybeConst<ProcessMemory> auto& process, auto visit) {
  visit(process.pid, process.name, process.resident, process.resident_before, process.anon, process.born, process.gone);
}
void episode_fields(MaybeConst<MemoryState> auto& memory, auto visit) {
  visit(memory.machine_span_ns, memory.meminfo, memory.vmstat, memory.vmstat_before, memory.pressure,
        memory.free_blocks, memory.cgroup_span_ns, memory.cgroups, memory.process_span_ns, memory.processes);
}
void episode_fields(MaybeConst<Episode> auto& episode, auto visit) {
  auto& firing = episode.firing;
  visit(firing.trigger, firing.source, firing.detail, firing.time_ns, episode.wall_ns, episode.before_ns,
        episode.after_ns, episode.held_before_ns, episode.held_after_ns, episode.overwritten, episode.memory);
}

struct EpisodeEncoder {
  Encoder out;

  void put(u64 number) { out.varint(number); }
  void put(bool truth) { out.varint(truth); }
  void put(const std::string& text) { out.text(text); }
  void put(const std::optional<u64>& number) { out.varint(number ? *number + 1 : 0); }
  void put(const MemoryFigures& figures) {
    out.varint(figures.size());
    for (const auto& [name, value] : figures) {
      out.text(name);
      out.varint(value);
    }
  }
  template <typename Item>
  void put(const std::vector<Item>& items) {
    out.varint(items.size());
    for (const Item& item : items) put(item);
  }
  template <typename Group>
  void put(const Group& group) {
    Buffer content;
    EpisodeEncoder inner{Encoder(content)};
    episode_fields(group, [&](const auto&... fields) { (inner.put(fields), ...); });
    out.text(as_text(content));
  }
};

struct EpisodeDecoder {
  Cursor in;

  void refuse() { in.skip(in.remaining() + 1); }
  u64 count() {
    const u64 items = in.varint();
    if (items > kLongestEpisodeList) refuse();
    return items;
  }

  void take(u64& number) { number = in.varint(); }
  void take(bool& truth) { truth = in.varint() != 0; }
  void take(std::string& text) { text = in.text(); }
  void take(std::optional<u64>& number) {
    if (const u64 stored = in.varint()) number = stored - 1;
  }
  void take(MemoryFigures& figures) {
    for (u64 left = count(); left > 0 && !in.overran(); --left) take(figures[std::string(in.text())]);
  }
  template <typename Item>
  void take(std::vector<Item>& items) {
    for (u64 left = count(); left > 0 && !in.overran(); --left) take(items.emplace_back());
  }
  template <typename Group>
  void take(Group& group) {
    EpisodeDecoder inner{Cursor(as_bytes(in.text()))};
    episode_fields(group, [&](auto&... fields) { (inner.take(fields), ...); });
    if (inner.in.overran()) refuse();
  }
};

}  // namespace

Buffer encode_episode(const Episode& episode) {
  Buffer content;
  EpisodeEncoder{Encoder(content)}.put(episode);
  return content;
}

std::optional<Episode> decode_episode(Bytes content) {
  Episode episode;
  EpisodeDecoder decoder{Cursor(content)};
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
