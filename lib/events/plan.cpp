#include "events/plan.h"

#include <algorithm>
#include <bit>

#include "base/notice.h"
#include "events/running_time.h"

namespace prof {
namespace {

constexpr u64 kTimesFormat = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

// A leader and its members, or one event on its own.
using Group = std::span<EventSpec>;

Status check_rings(std::span<const EventSpec> specs, std::span<const RingPlan> rings) {
  for (const RingPlan& ring : rings) {
    for (const size_t pages : {ring.data_pages, ring.aux_pages}) {
      if (pages != 0 && !std::has_single_bit(pages)) {
        return fail_usage(fmt::format("a ring cannot have {} pages", pages), "it takes a power of two");
      }
    }
  }
  for (const EventSpec& spec : specs) {
    if (spec.ring && *spec.ring >= rings.size()) return fail(fmt::format("no ring is planned for {}", spec.name));
  }
  return {};
}

Status check_cgroups(Group group, bool cpu_wide) {
  for (const EventSpec& spec : group) {
    if (spec.cgroup != group.front().cgroup) {
      return fail_usage(fmt::format("{} and {} are in one group, but not in one cgroup", group.front().name, spec.name),
                        "give every member of a group the same cgroup");
    }
    if (spec.cgroup && spec.cpu_wide_only) {
      return fail_usage(fmt::format("{} cannot be confined to a cgroup", spec.name),
                        "its PMU counts for the whole machine; give it an empty name in -G");
    }
    if (spec.cgroup && !cpu_wide) return fail_usage("cgroups can only be measured CPU-wide", "add -a (or -C)");
  }
  return {};
}

// Those of `cpus` that every member opens on.
Result<CpuList> usable_cpus(Group group, CpuList cpus) {
  for (const EventSpec& spec : group) {
    if (!spec.cpus) continue;
    const CpuList& own = *spec.cpus;
    std::erase_if(cpus, [&](int cpu) { return !std::binary_search(own.begin(), own.end(), cpu); });
    // On a hybrid CPU, the same event on the other core type covers them.
    if (cpus.empty() && !spec.one_core_type) {
      return fail_usage(fmt::format("{} cannot be measured on the chosen CPUs", spec.name),
                        fmt::format("its PMU opens on CPUs {}", format_cpu_list(own)));
    }
  }
  return cpus;
}

Status plan_group(Group group, const Target& target, bool delayed, EventPlan& plan) {
  const auto any = [&](auto test) { return std::any_of(group.begin(), group.end(), test); };
  const bool has_ring = any([](const EventSpec& spec) { return spec.ring.has_value(); });
  const bool uncore = any([](const EventSpec& spec) { return spec.cpu_wide_only; });
  const bool whole_machine = group.front().whole_machine;
  const bool of_tasks = target.kind != Target::Kind::CpuWide && !whole_machine && !uncore;
  PROF_TRY(check_cgroups(group, !of_tasks));
  if (uncore && !whole_machine && target.kind != Target::Kind::CpuWide) {
    plan.notices.push_back(make_notice(NoticeKind::WholeMachineEvent, {group.front().name}));
  }

  std::vector<Scope> scopes;
  if (of_tasks && (!has_ring || target.per_thread)) {
    // Bound to one CPU, a task's counter would go on being "enabled" elsewhere, and scaling would inflate it.
    for (const TargetThread& thread : target.threads) scopes.emplace_back(OfThread{thread, std::nullopt});
  } else {
    const CpuList cpus = PROF_TRY(usable_cpus(group, whole_machine ? target.online : target.cpus));
    if (of_tasks) {
      // The kernel maps an inherited event only if it is bound to a CPU.
      for (const TargetThread& thread : target.threads) {
        for (const int cpu : cpus) scopes.emplace_back(OfThread{thread, cpu});
      }
    } else {
      for (const int cpu : cpus) scopes.emplace_back(OfCpu{cpu});
    }
  }

  const bool starts_at_exec = of_tasks && target.kind == Target::Kind::Launched && (!delayed || group.front().tracking);
  for (EventSpec& spec : group) {
    // Members count whenever their leader does.
    spec.in_group = &spec != &group.front();
    spec.attr.disabled = !spec.in_group;
    spec.attr.enable_on_exec = !spec.in_group && !spec.twin_of && starts_at_exec;
    spec.attr.inherit = of_tasks && target.inherit && !(has_ring && (target.per_thread || !target.samples_inherit));
    // A count means nothing without the share of the time that it ran.
    if (!has_ring) spec.attr.read_format |= kTimesFormat;
    plan.events.push_back({std::move(spec), scopes});
  }
  return {};
}

}  // namespace

std::optional<int> cpu_of(const Scope& scope) {
  if (const auto* of_cpu = std::get_if<OfCpu>(&scope)) return of_cpu->cpu;
  return std::get<OfThread>(scope).cpu;
}

std::optional<TargetThread> thread_of(const Scope& scope) {
  if (const auto* of_thread = std::get_if<OfThread>(&scope)) return of_thread->thread;
  return std::nullopt;
}

Result<EventPlan> plan_events(std::vector<EventSpec> specs, const Target& target, const PlanOptions& options) {
  PROF_TRY(check_rings(specs, options.rings));
  EventPlan plan{.rings = options.rings, .processes = target.processes, .threads = target.threads};
  // Samples are missing while an event has no counter. perf wants one read format for all events of a recording.
  if (std::ranges::any_of(specs, needs_hardware_counter, &EventSpec::attr)) {
    for (EventSpec& spec : specs) spec.attr.read_format |= kTimesFormat;
  }
  for (size_t first = 0, end = 0; first < specs.size(); first = end) {
    for (end = first + 1; end < specs.size() && specs[end].in_group;) ++end;
    PROF_TRY(plan_group(Group(specs).subspan(first, end - first), target, options.delayed, plan));
  }

  const auto measures = [](const PlannedEvent& event) { return !event.spec.tracking && !event.scopes.empty(); };
  if (std::any_of(plan.events.begin(), plan.events.end(), measures)) return plan;
  for (const PlannedEvent& event : plan.events) {
    if (event.spec.tracking || !event.spec.cpus) continue;
    return fail_usage(fmt::format("{} cannot be measured on the chosen CPUs", event.spec.name),
                      fmt::format("its core type is that of CPUs {}", format_cpu_list(*event.spec.cpus)));
  }
  return plan;
}

void add_threads(EventPlan& plan, std::span<const TargetThread> threads) {
  for (PlannedEvent& event : plan.events) {
    if (event.scopes.empty() || !thread_of(event.scopes.front())) continue;
    std::vector<std::optional<int>> cpus;
    for (const Scope& scope : event.scopes) {
      if (thread_of(scope) != thread_of(event.scopes.front())) break;
      cpus.push_back(cpu_of(scope));
    }
    for (const TargetThread& thread : threads) {
      for (const std::optional<int>& cpu : cpus) event.scopes.emplace_back(OfThread{thread, cpu});
    }
  }
  plan.threads.insert(plan.threads.end(), threads.begin(), threads.end());
  std::sort(plan.threads.begin(), plan.threads.end());
}

}  // namespace prof
