#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "profile/time_selection.h"
#include "views/episode_view.h"
#include "views/recording_info.h"

namespace prof {
namespace {

using Phrases = std::vector<std::string>;

constexpr size_t kShownInSummary = 3;
constexpr i64 kNotableGrowth = i64{1} << 20;
constexpr u64 kNotableSize = u64{16} << 20;
constexpr std::array<std::string_view, kReclaimKinds> kReclaimPhrases = {
    "direct reclaim", "reclaim at a cgroup's limit", "direct compaction", "kswapd", "kcompactd"};

std::string time_phrase(u64 duration_ns) {
  const auto ns = static_cast<double>(duration_ns);
  if (duration_ns >= kNsPerSecond) return fmt::format("{:.1f} s", ns / kNsPerSecond);
  return fmt::format("{:.{}f} ms", ns / kNsPerMs, duration_ns == 0 || duration_ns >= 10 * kNsPerMs ? 0 : 1);
}

std::string growth_phrase(i64 bytes) {
  return bytes < 0 ? "-" + format_size(-static_cast<u64>(bytes)) : "+" + format_size(static_cast<u64>(bytes));
}

void add_size(Phrases& phrases, std::optional<u64> bytes, std::string_view what) {
  if (bytes) phrases.push_back(fmt::format("{} {}", format_size(*bytes), what));
}

// One item to a line, the first after the label.
void write_items(Sink& out, std::string_view label, const Phrases& items) {
  for (const std::string& item : items) out.print("# {:<9}{}\n", std::exchange(label, ""), printable(item));
}

std::string describe_firing(const Firing& firing) {
  std::string text = firing.trigger;
  if (!firing.source.empty() && firing.source != firing.trigger) text += ": " + firing.source;
  return firing.detail.empty() ? text : text + " " + firing.detail;
}

std::string describe_moment(const Episode& episode) {
  return fmt::format("at {} (sample time {}), with {} before and {} after", format_date(episode.wall_ns / kNsPerSecond),
                     format_timestamp(episode.firing.time_ns), time_phrase(episode.held_before_ns),
                     time_phrase(episode.held_after_ns));
}

std::string describe_levels(const MemoryFigures& meminfo) {
  Phrases phrases;
  if (const auto total = find_figure(meminfo, "MemTotal"))
    add_size(phrases, find_figure(meminfo, "MemAvailable"), "available of " + format_size(*total));
  add_size(phrases, find_figure(meminfo, "MemFree"), "free");
  add_size(phrases, find_figure(meminfo, "AnonPages"), "anonymous");
  add_size(phrases, find_figure(meminfo, "Cached"), "cached");
  add_size(phrases, find_figure(meminfo, "Slab"), "slab");
  const auto swap = find_figure(meminfo, "SwapTotal");
  const auto swap_free = find_figure(meminfo, "SwapFree");
  if (swap == u64{0}) phrases.emplace_back("no swap");
  if (swap > u64{0} && swap_free) add_size(phrases, *swap - *swap_free, "of " + format_size(*swap) + " swap used");
  return phrases.empty() ? "meminfo could not be read" : join(phrases, ", ");
}

std::string describe_activity(const MemoryState& memory) {
  Phrases phrases;
  for (const PressureLine& line : memory.pressure) {
    if (line.resource == "memory" && line.kind == "some" && line.recent_ns)
      phrases.push_back(fmt::format("tasks stalled on memory for {}", time_phrase(*line.recent_ns)));
  }
  const auto add = [&](std::string_view counter, std::string_view noun, std::string_view rest = "") {
    if (const i64 change = memory.vmstat_change(counter); change > 0)
      phrases.push_back(count_of(static_cast<u64>(change), noun).append(rest));
  };
  add("oom_kill", "OOM kill");
  add("pgscan_direct", "page", " scanned directly");
  add("pgscan_kswapd", "page", " scanned by kswapd");
  add("compact_stall", "compaction stall");
  add("pswpout", "page", " swapped out");
  add("pgmajfault", "major fault");
  if (phrases.empty()) return {};
  return fmt::format("in the last {}: {}", time_phrase(memory.machine_span_ns), join(phrases, ", "));
}

std::string describe_process(const ProcessMemory& process) {
  const std::string who = fmt::format("{} (pid {})", process.name, process.pid);
  if (process.gone) return fmt::format("{}, last seen with {}", who, format_size(process.resident));
  return fmt::format("{} {} to {}{}", who, growth_phrase(process.growth()), format_size(process.resident),
                     process.born ? ", new" : "");
}

std::string describe_cgroup(const CgroupMemory& cgroup, u64 span_ns) {
  Phrases levels;
  add_size(levels, cgroup.usage, "used");
  add_size(levels, cgroup.limit, "limit");
  add_size(levels, cgroup.high, "high");
  add_size(levels, cgroup.anon, "anonymous");
  add_size(levels, cgroup.file, "file");
  if (cgroup.swap > u64{0}) add_size(levels, cgroup.swap, "swap");
  Phrases changes;
  if (cgroup.usage && cgroup.usage_before) changes.push_back(growth_phrase(cgroup.growth()));
  if (const u64 hits = cgroup.recent_limit_hits()) changes.push_back("at a limit " + count_of(hits, "time"));
  if (const auto kills = find_figure(cgroup.recent_events, "oom_kill")) changes.push_back(count_of(*kills, "OOM kill"));
  if (!cgroup.pressure.empty()) changes.push_back("stalled for " + time_phrase(cgroup.recent_stall_ns()));
  return fmt::format("{}: {}{}in {}: {}", cgroup.path, join(levels, ", "), levels.empty() ? "" : "; ",
                     time_phrase(span_ns), join(changes, ", "));
}

Phrases who_grew(const MemoryState& memory) {
  std::vector<ProcessMemory> grown = memory.processes;
  std::erase_if(grown, [](const ProcessMemory& one) { return one.gone || one.growth() < kNotableGrowth; });
  std::stable_sort(grown.begin(), grown.end(), [](auto& a, auto& b) { return a.growth() > b.growth(); });
  if (grown.size() > kShownInSummary) grown.resize(kShownInSummary);
  Phrases items;
  for (const ProcessMemory& process : grown) items.push_back(describe_process(process));
  if (items.empty()) items.push_back("no process by " + format_size(kNotableGrowth) + " or more");
  items.front() = fmt::format("in the last {}: {}", time_phrase(memory.process_span_ns), items.front());
  return items;
}

// Those in trouble first, then those that grew. A parent is left out when a descendant accounts for its figures.
Phrases notable_cgroups(const MemoryState& memory) {
  const auto rank = [](const CgroupMemory& one) {
    return std::tuple(find_figure(one.recent_events, "oom_kill").value_or(0), one.recent_limit_hits(),
                      one.recent_stall_ns() / (10 * kNsPerMs), std::max<i64>(one.growth() / kNotableGrowth, 0));
  };
  const auto accounts_for = [&](const CgroupMemory& inner, const CgroupMemory& outer) {
    const auto most = [](auto part, auto whole) { return part >= whole - whole / 10; };
    const auto [kills, hits, stall, growth] = rank(inner);
    const auto [all_kills, all_hits, all_stall, all_growth] = rank(outer);
    return inner.path != outer.path && (outer.path == "/" || inner.path.starts_with(outer.path + "/")) &&
           most(kills, all_kills) && most(hits, all_hits) && most(stall, all_stall) && most(growth, all_growth);
  };
  std::vector<const CgroupMemory*> ranked;
  for (const CgroupMemory& cgroup : memory.cgroups) {
    if (rank(cgroup) != rank({}) || memory.cgroups.size() == 1) ranked.push_back(&cgroup);
  }
  std::stable_sort(ranked.begin(), ranked.end(), [&](auto* a, auto* b) { return rank(*a) > rank(*b); });
  Phrases items;
  for (const CgroupMemory* cgroup : ranked) {
    if (items.size() == kShownInSummary) break;
    if (std::ranges::none_of(ranked, [&](auto* inner) { return accounts_for(*inner, *cgroup); }))
      items.push_back(describe_cgroup(*cgroup, memory.cgroup_span_ns));
  }
  return items;
}

std::string describe_times(std::span<const ReclaimTime> times, size_t first_kind = 0) {
  Phrases phrases;
  for (size_t kind = first_kind; kind < times.size(); ++kind) {
    if (times[kind].samples == 0) continue;
    const std::string amount =
        times[kind].cycles != 0 ? count_of(times[kind].cycles, "cycle") : time_phrase(times[kind].cpu_ns);
    phrases.push_back(
        fmt::format("{} in {} ({})", amount, kReclaimPhrases[kind], count_of(times[kind].samples, "sample")));
  }
  return join(phrases, ", ");
}

Phrases who_stalled(const Reclaim& reclaim) {
  if (!reclaim.unknown_because.empty()) return {"unknown: " + reclaim.unknown_because};
  Phrases items{reclaim.processes.empty() ? "no process was sampled in reclaim or compaction (time on a CPU only)"
                                          : "time on a CPU, without time spent waiting:"};
  for (size_t index = 0; index < std::min(reclaim.processes.size(), kShownInSummary); ++index) {
    const Reclaim::Stalled& process = reclaim.processes[index];
    items.push_back(fmt::format("{} (pid {}){}{}: {}", process.comm, process.pid, process.cgroup.empty() ? "" : " in ",
                                process.cgroup, describe_times(process.by_kind)));
  }
  if (reclaim.processes.size() > kShownInSummary) {
    items.push_back(fmt::format("and {} more; in all, {}", reclaim.processes.size() - kShownInSummary,
                                describe_times(std::span(reclaim.by_kind).first(kStallKinds))));
  }
  // With a process each, the cgroups would only repeat the lines above.
  const bool repeats = reclaim.cgroups.size() == reclaim.processes.size();
  for (size_t index = 0; !repeats && index < std::min(reclaim.cgroups.size(), kShownInSummary); ++index) {
    const Reclaim::Stalled& cgroup = reclaim.cgroups[index];
    items.push_back(fmt::format("cgroup {}: {}", cgroup.cgroup, describe_times(cgroup.by_kind)));
  }
  if (const std::string background = describe_times(reclaim.by_kind, kStallKinds); !background.empty())
    items.push_back("in the background: " + background);
  return items;
}

std::string describe_pressure(const PressureLine& line) {
  const auto percent = [](u64 hundredths) { return fmt::format("{}.{:02}", hundredths / 100, hundredths % 100); };
  return fmt::format("{} {} avg10={} avg60={} avg300={}, {} in all{}", line.resource, line.kind, percent(line.avg10),
                     percent(line.avg60), percent(line.avg300), time_phrase(line.total_ns),
                     line.recent_ns ? ", +" + time_phrase(*line.recent_ns) : "");
}

}  // namespace

void write_episode_summary(Sink& out, const Episode& episode, const Reclaim& reclaim) {
  const MemoryState& memory = episode.memory;
  write_items(out, "Trigger:", {describe_firing(episode.firing), describe_moment(episode)});
  Phrases state{describe_levels(memory.meminfo), describe_activity(memory)};
  std::erase(state, "");
  write_items(out, "Memory:", state);
  write_items(out, "Cgroups:", notable_cgroups(memory));
  Phrases largest;
  Phrases gone;
  for (const ProcessMemory& process : memory.processes) {
    if (!process.gone && largest.size() < kShownInSummary)
      largest.push_back(fmt::format("{} (pid {}) {}", process.name, process.pid, format_size(process.resident)));
    if (process.gone && gone.size() < kShownInSummary && process.resident >= kNotableSize)
      gone.push_back(describe_process(process));
  }
  if (!largest.empty()) {
    write_items(out, "Largest:", {join(largest, ", ")});
    write_items(out, "Grew:", who_grew(memory));
  }
  write_items(out, "Gone:", gone);
  write_items(out, "Stalled:", who_stalled(reclaim));
  out.write("#\n");
}

void write_episode_details(Sink& out, const Episode& episode) {
  const MemoryState& memory = episode.memory;
  const auto line = [&](std::string_view label, std::string_view value) { write_header_line(out, label, value); };
  line("trigger", describe_firing(episode.firing));
  line("fired", describe_moment(episode));
  line("asked for",
       fmt::format("{} before and {} after{}", time_phrase(episode.before_ns), time_phrase(episode.after_ns),
                   episode.overwritten ? "; the history was too small" : ""));
  line("changes are over",
       fmt::format("{} for the machine, {} for cgroups, {} for processes", time_phrase(memory.machine_span_ns),
                   time_phrase(memory.cgroup_span_ns), time_phrase(memory.process_span_ns)));
  for (const auto& [name, value] : memory.meminfo)
    line("meminfo", name + " " + (name.starts_with("HugePages_") ? format_count(value) : format_size(value)));
  for (const auto& [name, value] : memory.vmstat)
    line("vmstat", fmt::format("{} {:+} to {}", name, memory.vmstat_change(name), value));
  for (const PressureLine& pressure : memory.pressure) line("pressure", describe_pressure(pressure));
  for (const FreeBlocks& zone : memory.free_blocks) {
    std::string text = fmt::format("node {}, zone {}:", zone.node, zone.zone);
    for (const u64 count : zone.by_order) text += fmt::format(" {}", count);
    line("buddyinfo", text);
  }
  for (const CgroupMemory& cgroup : memory.cgroups) {
    line("cgroup", describe_cgroup(cgroup, memory.cgroup_span_ns));
    Phrases events;
    for (const auto& [name, count] : cgroup.events)
      events.push_back(fmt::format("{} {} (+{})", name, count, find_figure(cgroup.recent_events, name).value_or(0)));
    line("  events", join(events, ", "));
    for (const PressureLine& pressure : cgroup.pressure) line("  pressure", describe_pressure(pressure));
  }
  for (const ProcessMemory& process : memory.processes) {
    Phrases phrases{describe_process(process)};
    add_size(phrases, process.anon, "anonymous");
    line(process.gone ? "process, gone" : "process", join(phrases, ", "));
  }
  out.write("#\n");
}

}  // namespace prof
