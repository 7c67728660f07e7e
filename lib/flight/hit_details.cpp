#include "flight/hit_details.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "perfdata/tracing_data.h"

namespace prof {
namespace {

std::string task_label(std::string_view name, u32 pid) {
  return name.empty() ? fmt::format("pid {}", pid) : fmt::format("{} (pid {})", printable(name), pid);
}

std::string current_task_name(u32 tid, const Roots& roots) {
  return read_line(fmt::format("{}/{}/comm", roots.proc, tid)).value_or("");
}

// The field holds the string's length above its offset.
std::string_view payload_string(Bytes payload, std::optional<size_t> offset) {
  const u32 place = payload_word(payload, offset).value_or(0);
  const std::string_view text = as_text(payload).substr(std::min<size_t>(place & 0xffff, payload.size()), place >> 16);
  return text.substr(0, text.find('\0'));
}

}  // namespace

std::string describe_hit(const SampleId& hit, const Roots& roots) {
  // 0 is the idle task, or one outside prof's pid namespace.
  if (hit.pid == 0 || hit.pid == kNoTask) return fmt::format("on CPU {}", hit.cpu);
  return fmt::format("in {} on CPU {}", task_label(current_task_name(hit.tid, roots), hit.pid), hit.cpu);
}

VictimLayout parse_victim_layout(std::string_view format) {
  return {payload_offset(format, "int common_pid"), payload_offset(format, "int pid"),
          payload_offset(format, "__data_loc char[] comm"), payload_offset(format, "unsigned long anon_rss")};
}

VictimLayout read_victim_layout(const Tracefs& tracefs, u64 tracepoint_id) {
  const Buffer bytes = tracefs.tracing_data(std::span(&tracepoint_id, 1)).value_or(Buffer());
  const Result<TracingData> data = parse_tracing_data(bytes);
  return data && !data->formats.empty() ? parse_victim_layout(data->formats.front().text) : VictimLayout();
}

std::string describe_kill(const Sample& hit, const VictimLayout& layout, const Roots& roots) {
  const std::optional<u32> victim = payload_word(hit.raw, layout.pid);
  if (!victim) return describe_hit(hit, roots);
  std::string name(payload_string(hit.raw, layout.comm));
  // A payload has the host's pids and a sample those of prof's namespace, where the victim's may be another task's.
  const bool same_pids = payload_word(hit.raw, layout.running_tid) == hit.tid;
  if (name.empty() && same_pids) name = current_task_name(*victim, roots);
  const std::string size =
      layout.anon_kb && *layout.anon_kb + sizeof(u64) <= hit.raw.size()
          ? fmt::format(" with {} anonymous", format_size(load<u64>(&hit.raw[*layout.anon_kb]) << 10))
          : "";
  return fmt::format("killing {}{}{}, {}", task_label(name, *victim), same_pids ? "" : " of the host", size,
                     describe_hit(hit, roots));
}

OomKillCount::OomKillCount(std::span<const Cgroup> cgroups, const Roots& roots)
    : reader_(read_mounts(roots).value_or(std::vector<Mount>())) {
  for (const Cgroup& cgroup : cgroups) counts_.push_back({cgroup.path});
}

bool OomKillCount::has_risen() {
  bool risen = false;
  for (auto& [path, identity, count] : counts_) {
    // A cgroup that has been made again counts from nothing.
    if (const u64 present = reader_.identity(path); std::exchange(identity, present) != present) count = 0;
    const std::optional<CgroupMemory> memory = reader_.read_counters(path);
    const u64 now = memory ? find_figure(memory->events, "oom_kill").value_or(count) : count;
    risen |= std::exchange(count, now) < now;
  }
  return risen;
}

}  // namespace prof
