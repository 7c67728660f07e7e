#include "flight/memory_watch.h"

#include <numeric>
#include <set>

#include "flight/baselines.h"
#include "host/cgroup_usage.h"

namespace prof {
namespace {

constexpr size_t kListedByEachMeasure = 10;

struct MachineCounters {
  MemoryFigures vmstat;
  std::vector<PressureLine> pressure;
};

struct CgroupCounters {
  u64 identity = 0;
  CgroupMemory memory;
};
using CountersByCgroup = std::map<std::string, CgroupCounters>;
using ProcessSizes = std::vector<ProcessSize>;

MachineCounters read_machine_counters(const Roots& roots) {
  MachineCounters counters{read_figures(roots.proc + "/vmstat")};
  for (const std::string_view resource : kPressureResources) {
    for (PressureLine& line : read_pressure_lines(fmt::format("{}/pressure/{}", roots.proc, resource), resource))
      counters.pressure.push_back(std::move(line));
  }
  return counters;
}

void note_recent_stalls(std::vector<PressureLine>& lines, std::span<const PressureLine> earlier) {
  for (PressureLine& line : lines) {
    for (const PressureLine& before : earlier) {
      if (before.resource == line.resource && before.kind == line.kind)
        line.recent_ns = line.total_ns - std::min(line.total_ns, before.total_ns);
    }
  }
}

// `before` is null for a cgroup that was made since the baseline.
void note_cgroup_changes(CgroupMemory& cgroup, const CgroupMemory* before) {
  if (cgroup.usage) cgroup.usage_before = before ? before->usage : 0;
  for (const auto& [name, count] : cgroup.events) {
    const u64 earlier = before ? find_figure(before->events, name).value_or(0) : 0;
    if (count > earlier) cgroup.recent_events[name] = count - earlier;
  }
  if (before) return note_recent_stalls(cgroup.pressure, before->pressure);
  for (PressureLine& line : cgroup.pressure) line.recent_ns = line.total_ns;
}

// Keeps the items that are among the first by any of the measures.
template <typename Item>
void keep_foremost(std::vector<Item>& items, std::initializer_list<i64 (*)(const Item&)> measures) {
  std::vector<size_t> order(items.size());
  std::set<size_t> chosen;
  for (const auto measure : measures) {
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return measure(items[a]) > measure(items[b]); });
    for (const size_t index : std::span(order).first(std::min(order.size(), kListedByEachMeasure))) {
      if (measure(items[index]) > 0) chosen.insert(index);
    }
  }
  std::vector<Item> kept;
  kept.reserve(chosen.size());
  for (const size_t index : chosen) kept.push_back(std::move(items[index]));
  items = std::move(kept);
}

const ProcessSize* find_same_process(const ProcessSizes& sizes, const ProcessSize& process) {
  const auto found = std::lower_bound(sizes.begin(), sizes.end(), process.pid,
                                      [](const ProcessSize& size, int pid) { return size.pid < pid; });
  return found != sizes.end() && found->pid == process.pid && found->start_ticks == process.start_ticks ? &*found
                                                                                                        : nullptr;
}

}  // namespace

struct MemoryWatch::State {
  Roots roots;
  CgroupMemoryReader reader;
  std::set<std::string> asked;  // the paths of -G
  Baselines<MachineCounters> machine;
  Baselines<CountersByCgroup> cgroups;
  Baselines<ProcessSizes> processes;

  // With -G, ancestors too: a cgroup is also reclaimed from at their limits.
  std::vector<std::string> cgroup_paths() const {
    if (asked.empty()) return reader.paths();
    std::set<std::string> paths;
    for (std::string path : asked) {
      for (; !path.empty(); path.erase(path.rfind('/'))) paths.insert(path);
    }
    return {paths.begin(), paths.end()};
  }

  CountersByCgroup read_cgroups() const {
    CountersByCgroup counters;
    for (const std::string& path : cgroup_paths()) {
      if (auto memory = reader.read_counters(path)) counters[path] = {reader.identity(path), std::move(*memory)};
    }
    return counters;
  }

  void add_machine(MemoryState& state) const {
    const u64 now_ns = monotonic_ns();
    const auto& before = machine.baseline(now_ns);
    state.machine_span_ns = now_ns - before.time_ns;
    state.meminfo = read_figures(roots.proc + "/meminfo");
    MachineCounters counters = read_machine_counters(roots);
    state.free_blocks = read_free_blocks(roots);
    for (const auto& [name, value] : counters.vmstat) {
      const auto earlier = find_figure(before.reading.vmstat, name);
      if (!earlier || *earlier == value) continue;
      state.vmstat[name] = value;
      state.vmstat_before[name] = *earlier;
    }
    state.pressure = std::move(counters.pressure);
    note_recent_stalls(state.pressure, before.reading.pressure);
  }

  void add_processes(MemoryState& state) const {
    const u64 now_ns = monotonic_ns();
    const auto& before = processes.baseline(now_ns);
    state.process_span_ns = now_ns - before.time_ns;
    const auto add = [&](const ProcessSize& size, bool gone) {
      const ProcessSize* earlier = find_same_process(before.reading, size);
      state.processes.push_back({.pid = static_cast<u64>(size.pid),
                                 .name = size.name,
                                 .resident = size.resident_bytes,
                                 .resident_before = earlier ? earlier->resident_bytes : 0,
                                 .born = !earlier,
                                 .gone = gone});
    };
    const ProcessSizes living = read_process_sizes(roots);
    for (const ProcessSize& size : living) add(size, false);
    const ProcessSizes* later = &living;
    for (auto taken = processes.oldest_first().rbegin(); later != &before.reading; later = &(taken++)->reading) {
      for (const ProcessSize& size : taken->reading) {
        if (!find_same_process(*later, size)) add(size, true);
      }
    }
    keep_foremost<ProcessMemory>(
        state.processes, {[](const ProcessMemory& one) { return one.gone ? 0 : static_cast<i64>(one.resident); },
                          [](const ProcessMemory& one) { return one.gone ? 0 : one.growth(); },
                          [](const ProcessMemory& one) { return one.gone ? static_cast<i64>(one.resident) : 0; }});
    std::stable_sort(state.processes.begin(), state.processes.end(),
                     [](const ProcessMemory& a, const ProcessMemory& b) { return a.resident > b.resident; });
    for (ProcessMemory& process : state.processes) {
      if (!process.gone) process.anon = read_anonymous_bytes(roots, static_cast<int>(process.pid));
    }
  }

  void add_cgroups(MemoryState& state) const {
    const u64 now_ns = monotonic_ns();
    const auto& before = cgroups.baseline(now_ns);
    state.cgroup_span_ns = now_ns - before.time_ns;
    for (auto& [path, counters] : read_cgroups()) {
      const auto earlier = before.reading.find(path);
      const bool known = earlier != before.reading.end() && earlier->second.identity == counters.identity;
      note_cgroup_changes(counters.memory, known ? &earlier->second.memory : nullptr);
      state.cgroups.push_back(std::move(counters.memory));
    }
    if (asked.empty()) {
      keep_foremost<CgroupMemory>(state.cgroups,
                                  {[](const CgroupMemory& one) { return static_cast<i64>(one.usage.value_or(0)); },
                                   [](const CgroupMemory& one) { return one.growth(); },
                                   [](const CgroupMemory& one) { return static_cast<i64>(one.recent_stall_ns()); },
                                   [](const CgroupMemory& one) { return static_cast<i64>(one.recent_limit_hits()); },
                                   [](const CgroupMemory& one) {
                                     return static_cast<i64>(find_figure(one.recent_events, "oom_kill").value_or(0));
                                   }});
    }
    for (CgroupMemory& cgroup : state.cgroups) reader.add_limits(cgroup);
    std::erase_if(state.cgroups, [&](const CgroupMemory& cgroup) {
      return !asked.empty() && !asked.contains(cgroup.path) && !cgroup.limit && !cgroup.high;
    });
    for (CgroupMemory& cgroup : state.cgroups) reader.add_breakdown(cgroup);
    std::stable_sort(state.cgroups.begin(), state.cgroups.end(),
                     [](const CgroupMemory& a, const CgroupMemory& b) { return a.usage > b.usage; });
  }
};

MemoryWatch::MemoryWatch(Roots roots, std::vector<Cgroup> cgroups, u64 span_ns) {
  CgroupMemoryReader reader(read_mounts(roots).value_or(std::vector<Mount>()));
  std::set<std::string> asked;
  for (Cgroup& cgroup : cgroups) asked.insert(std::move(cgroup.path));
  if (asked.contains("/")) asked.clear();
  state_ = std::make_unique<State>(State{std::move(roots), std::move(reader), std::move(asked),
                                         Baselines<MachineCounters>(span_ns), Baselines<CountersByCgroup>(span_ns),
                                         Baselines<ProcessSizes>(span_ns)});
  update();
}

MemoryWatch::~MemoryWatch() = default;

u64 MemoryWatch::next_update_ns() const {
  return std::min({state_->machine.due_ns(), state_->cgroups.due_ns(), state_->processes.due_ns()});
}

void MemoryWatch::update() {
  const u64 now_ns = monotonic_ns();
  state_->machine.update_if_due(now_ns, [&] { return read_machine_counters(state_->roots); });
  state_->processes.update_if_due(now_ns, [&] { return read_process_sizes(state_->roots); });
  state_->cgroups.update_if_due(now_ns, [&] { return state_->read_cgroups(); });
}

void MemoryWatch::start_over() {
  state_->processes.clear();
  state_->cgroups.clear();
  update();
}

// The cheapest first, and processes before cgroups, since the guilty one may be about to be killed.
MemoryState MemoryWatch::snapshot() {
  MemoryState state;
  state_->add_machine(state);
  state_->add_processes(state);
  state_->add_cgroups(state);
  return state;
}

}  // namespace prof
