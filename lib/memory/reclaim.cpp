#include "memory/reclaim.h"

#include <algorithm>
#include <map>

#include "profile/sort_keys.h"

namespace prof {
namespace {

struct ReclaimEntryPoint {
  std::string_view function;
  std::optional<ReclaimKind> kind;  // none where reclaim was asked for, and is no stall
};

// Several for each kind, as kernels inline different ones. The outermost in a stack decides.
constexpr ReclaimEntryPoint kReclaimEntryPoints[] = {
    {"__alloc_pages_direct_reclaim", ReclaimKind::Direct},
    {"try_to_free_pages", ReclaimKind::Direct},
    {"__node_reclaim", ReclaimKind::Direct},
    {"node_reclaim", ReclaimKind::Direct},
    {"try_to_free_mem_cgroup_pages", ReclaimKind::CgroupLimit},
    {"reclaim_high", ReclaimKind::CgroupLimit},
    {"__alloc_pages_direct_compact", ReclaimKind::Compaction},
    {"try_to_compact_pages", ReclaimKind::Compaction},
    {"kswapd", ReclaimKind::Kswapd},
    {"balance_pgdat", ReclaimKind::Kswapd},
    {"kcompactd", ReclaimKind::Kcompactd},
    {"kcompactd_do_work", ReclaimKind::Kcompactd},
    {"memory_reclaim", std::nullopt},
    {"user_proactive_reclaim", std::nullopt},
    {"mem_cgroup_force_empty_write", std::nullopt},
};

const ReclaimEntryPoint* as_entry_point(const Profile::Function& function) {
  if (!function.in_kernel) return nullptr;
  const std::string_view name = std::string_view(function.symbol).substr(0, function.symbol.find('.'));  // ".isra.0"
  const auto* found = std::ranges::find(kReclaimEntryPoints, name, &ReclaimEntryPoint::function);
  return found == std::end(kReclaimEntryPoints) ? nullptr : found;
}

// The top half of the config picks a hybrid CPU's type of core.
bool is_cycles(const Attr& attr) {
  return attr.type == PERF_TYPE_HARDWARE && static_cast<u32>(attr.config) == PERF_COUNT_HW_CPU_CYCLES;
}

bool sees_kernel_stacks(const Attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_CALLCHAIN) && !attr.exclude_kernel && !attr.exclude_callchain_kernel;
}

// The events whose samples stand for time, such that no moment is counted twice.
std::vector<bool> choose_timing_events(const std::vector<Profile::Event>& events) {
  const auto usable = [](const Profile::Event& event, bool (*is_timer)(const Attr&)) {
    return is_timer(event.attr) && sees_kernel_stacks(event.attr);
  };
  const bool has_clock = std::ranges::any_of(events, [&](auto& event) { return usable(event, is_clock); });
  const auto is_timer = has_clock ? is_clock : is_cycles;
  const auto covers = [&](const Profile::Event& outer, const Profile::Event& inner) {
    return usable(outer, is_timer) && (has_clock || outer.attr.config == inner.attr.config) &&
           (outer.cgroup.empty() || outer.cgroup == "/" || (inner.cgroup + "/").starts_with(outer.cgroup + "/"));
  };
  std::vector<bool> chosen(events.size());
  for (size_t index = 0; index < events.size(); ++index) {
    bool covered = false;
    for (size_t other = 0; other < events.size() && !covered; ++other)
      covered = covers(events[other], events[index]) && (other < index || !covers(events[index], events[other]));
    chosen[index] = usable(events[index], is_timer) && !covered;
  }
  return chosen;
}

std::string why_reclaim_is_unknown(const Profile& profile, const std::vector<bool>& timing) {
  if (profile.kernel_hidden) return "the kernel was hidden from the recorder";
  if (std::find(timing.begin(), timing.end(), true) == timing.end())
    return "it takes kernel call chains of cpu-clock or cycles";
  const auto named = [](const Profile::Function& one) { return one.in_kernel && !one.symbol.empty() && !one.labelled; };
  if (std::ranges::any_of(profile.functions, &Profile::Function::in_kernel) &&
      std::ranges::none_of(profile.functions, named))
    return "the kernel's functions have no names";
  return {};
}

void add_stall(Reclaim::Stalled& stalled, size_t kind, ReclaimTime time) {
  stalled.by_kind[kind] += time;
  stalled.total += time;
}

template <typename Key>
std::vector<Reclaim::Stalled> longest_first(std::map<Key, Reclaim::Stalled> by_key) {
  std::vector<Reclaim::Stalled> list;
  list.reserve(by_key.size());
  for (auto& [key, stalled] : by_key) list.push_back(std::move(stalled));
  std::stable_sort(list.begin(), list.end(), [](auto& a, auto& b) {
    return std::tie(a.total.cpu_ns, a.total.cycles) > std::tie(b.total.cpu_ns, b.total.cycles);
  });
  return list;
}

}  // namespace

Reclaim find_reclaim(const Profile& profile) {
  const std::vector<bool> timing = choose_timing_events(profile.events);
  Reclaim reclaim{why_reclaim_is_unknown(profile, timing)};
  if (!reclaim.unknown_because.empty()) return reclaim;

  std::vector<const ReclaimEntryPoint*> entry_points(profile.functions.size());
  std::ranges::transform(profile.functions, entry_points.begin(), as_entry_point);
  using Process = Profile::Thread::Task;
  std::map<std::pair<Process, std::string>, Reclaim::Stalled> processes;
  std::map<std::string, Reclaim::Stalled> cgroups;
  std::map<Process, std::pair<bool, std::string>> names;  // the first thread's is preferred
  for (const Profile::Entry& entry : profile.entries) {
    if (!timing[entry.event]) continue;
    const ReclaimEntryPoint* outermost = nullptr;
    for (const LocationId location : profile.locations_of(entry.stack)) {
      for (const Profile::Frame& frame : profile.frames_of(location)) {
        if (entry_points[frame.function]) outermost = entry_points[frame.function];
      }
    }
    if (!outermost || !outermost->kind) continue;
    ReclaimTime time{entry.weight.samples};
    (is_clock(profile.events[entry.event].attr) ? time.cpu_ns : time.cycles) = entry.weight.period;
    const auto kind = static_cast<size_t>(*outermost->kind);
    reclaim.by_kind[kind] += time;
    if (kind >= kStallKinds) continue;

    const Profile::Thread& thread = profile.threads[entry.thread];
    const std::string& cgroup = cgroup_of(profile, entry);
    const Process process = thread.task(true);
    names[process] = std::max(names[process], std::pair(thread.tid == thread.pid, thread.comm));
    add_stall(processes[{process, cgroup}], kind, time);
    if (!cgroup.empty()) add_stall(cgroups[cgroup], kind, time);
  }
  for (auto& [key, stalled] : processes) {
    stalled.pid = std::get<1>(key.first);
    stalled.cgroup = key.second;
    stalled.comm = names[key.first].second;
  }
  for (auto& [path, stalled] : cgroups) stalled.cgroup = path;
  reclaim.processes = longest_first(std::move(processes));
  reclaim.cgroups = longest_first(std::move(cgroups));
  return reclaim;
}

}  // namespace prof
