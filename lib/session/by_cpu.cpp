#include "session/by_cpu.h"

#include <map>

#include "base/file.h"
#include "events/pt_terms.h"
#include "host/perf_cgroup.h"
#include "host/processes.h"

namespace prof {
namespace {

// Interrupts a second on each CPU. Each takes a few microseconds from a task that is not the target's.
constexpr u64 kHighestRateOnCpus = 5'000;
// Without a gate, the stacks of every busy CPU are copied and thrown away.
constexpr size_t kMostCpusWithoutGate = 8;
// The kernel counts its own ids up from 1.
constexpr u64 kFirstMadeUpId = u64{1} << 48;

// Sampled at even steps of CPU time.
bool is_steady(const EventSpec& spec) {
  const Attr& attr = spec.attr;
  const bool cycles = attr.type == PERF_TYPE_HARDWARE && static_cast<u32>(attr.config) == PERF_COUNT_HW_CPU_CYCLES;
  return (is_clock(attr) || (cycles && attr.freq)) && !attr.context_switch && !attr.exclusive &&
         !(attr.sample_type & PERF_SAMPLE_READ);
}

// Somebody has set those aside so that nothing interrupts them.
bool has_isolated_cpus(const Target& target, const Roots& roots) {
  return std::ranges::any_of(std::array{"isolated", "nohz_full"}, [&](const char* list) {
    const std::string text = read_line(fmt::format("{}/devices/system/cpu/{}", roots.sys, list)).value_or("");
    const CpuList isolated = parse_cpu_list(text).value_or(CpuList());
    return std::ranges::find_first_of(isolated, target.cpus) != isolated.end();
  });
}

std::optional<Gate> load_gate(bool of_cgroups, const Roots& roots) {
  const bool has_our_ids =
      of_cgroups ? read_perf_cgroup(roots, "self").value_or(PerfCgroup()).unified : !in_nested_pid_namespace(roots);
  if (!has_our_ids) return std::nullopt;
  Result<Gate> gate = Gate::load(of_cgroups ? Gate::Key::Cgroup : Gate::Key::Process);
  return gate ? std::optional(std::move(*gate)) : std::nullopt;
}

// Leaves one of each event that was repeated for several cgroups, with none. Gives each one's place among those.
std::vector<size_t> merge_cgroup_copies(std::vector<EventSpec>& specs) {
  std::map<std::pair<size_t, std::string>, size_t> places;
  std::vector<size_t> sources;
  for (EventSpec& spec : std::exchange(specs, {})) {
    const auto [place, is_new] = places.try_emplace({spec.typed_position, spec.name}, specs.size());
    sources.push_back(place->second);
    spec.cgroup.reset();
    if (is_new) specs.push_back(std::move(spec));
  }
  return sources;
}

}  // namespace

std::optional<ByCpuPlan> plan_by_cpu(std::vector<EventSpec> specs, SamplingOptions options, const Target& target,
                                     const Roots& roots) {
  const bool of_cgroups = std::ranges::any_of(specs, [](const EventSpec& spec) { return spec.cgroup.has_value(); });
  const bool traces =
      options.snapshot || options.aux_bytes || std::ranges::count(specs, kIntelPtPmu, &EventSpec::pmu) != 0;
  if (traces || options.per_task || options.wall || target.per_thread ||
      (target.kind == Target::Kind::CpuWide && !of_cgroups) || std::ranges::any_of(specs, &EventSpec::in_group) ||
      has_isolated_cpus(target, roots)) {
    return std::nullopt;
  }
  const std::vector<EventSpec> asked = with_sampling(specs, options);
  std::map<size_t, u64> rates;
  for (const EventSpec& spec : asked) rates[spec.typed_position] = is_steady(spec) ? expected_rate(spec.attr) : 0;
  u64 rate = 0;
  for (const auto& [position, own] : rates) rate += own;
  const auto suits = [&](const EventSpec& spec) { return is_steady(spec) && rate <= kHighestRateOnCpus; };

  ByCpuPlan plan{.target = target};
  const bool all_suit = std::ranges::all_of(asked, suits);
  const bool wants_all = of_cgroups && std::ranges::any_of(specs, [](const EventSpec& spec) {
                           return !spec.cgroup || spec.cgroup->path == "/";
                         });
  if (all_suit) {
    plan.target = {.cpus = target.cpus, .online = target.online};
    plan.by_cpu.sources = merge_cgroup_copies(specs);
    plan.by_cpu.all_events = true;
    options.all_cgroups |= of_cgroups;
  } else if (of_cgroups) {
    return std::nullopt;
  } else {
    plan.by_cpu.sources.assign(asked.size(), ByCpu::kKeptByKernel);
  }
  plan.sampling = plan_sampling(std::move(specs), options, plan.target, all_suit);

  std::vector<EventSpec*> moved;
  for (size_t index = 0; index + 1 < plan.sampling.specs.size(); ++index) {
    EventSpec& spec = plan.sampling.specs[index];
    // A CPU's count of hits runs on from task to task, so a task with fewer than a period's worth has its share too.
    if (!suits(spec) && !is_sparse_twin(spec)) continue;
    moved.push_back(&spec);
    if (!all_suit) plan.by_cpu.sources[spec.twin_of.value_or(index)] = spec.twin_of.value_or(index);
  }
  if (moved.empty()) return std::nullopt;
  if (wants_all) return plan;

  plan.by_cpu.gate = load_gate(of_cgroups, roots);
  if (!plan.by_cpu.gate && target.cpus.size() > kMostCpusWithoutGate) return std::nullopt;
  for (EventSpec* spec : moved) {
    spec->whole_machine = !of_cgroups;
    if (plan.by_cpu.gate) spec->gate = plan.by_cpu.gate->program();
  }
  return plan;
}

void share_among_cgroups(const ByCpu& by_cpu, std::span<const EventSpec> specs, Metadata& metadata) {
  if (by_cpu.sources.empty() ||
      std::ranges::none_of(specs, [](const EventSpec& spec) { return spec.cgroup.has_value(); }))
    return;
  std::vector<RecordedEvent> opened = std::exchange(metadata.events, {});
  for (size_t index = 0; index < specs.size(); ++index) {
    RecordedEvent& source = opened[by_cpu.sources[index]];
    RecordedEvent& stored = metadata.events.emplace_back(source);
    stored.cgroup = specs[index].cgroup.value_or(Cgroup()).path;
    // The first has the kernel's ids.
    if (std::exchange(source.ids, {}).empty()) stored.ids = {kFirstMadeUpId + index};
  }
  metadata.events.push_back(std::move(opened.back()));
}

}  // namespace prof
