#include "events/core_types.h"

#include <algorithm>

#include "base/text.h"
#include "events/fallback.h"
#include "host/pmu.h"

namespace prof {
namespace {

struct ArmEvent {
  u32 type;
  u64 config;
  const char* name;  // in sysfs, where the PMU has it
};

constexpr u64 kLoadMisses = PERF_COUNT_HW_CACHE_RESULT_MISS << 16;

// The events of the Arm architecture that the kernel's generic ones stand for.
constexpr ArmEvent kArmEvents[] = {
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, "cpu_cycles"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, "inst_retired"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, "l1d_cache"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, "l1d_cache_refill"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "br_retired"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "pc_write_retired"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, "br_mis_pred"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES, "bus_cycles"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, "stall_frontend"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND, "stall_backend"},
    {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1D, "l1d_cache"},
    {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1D | kLoadMisses, "l1d_cache_refill"},
    {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1I, "l1i_cache"},
    {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1I | kLoadMisses, "l1i_cache_refill"},
    {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_DTLB, "l1d_tlb"},
    {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_DTLB | kLoadMisses, "l1d_tlb_refill"},
    {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_ITLB, "l1i_tlb"},
    {PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_ITLB | kLoadMisses, "l1i_tlb_refill"},
};

std::optional<u64> arm_event_number(const Pmu& pmu, u32 type, u64 config) {
  constexpr std::string_view kTerm = "event=";
  for (const ArmEvent& event : kArmEvents) {
    if (event.type != type || event.config != config) continue;
    const Result<PmuAlias> alias = read_pmu_alias(pmu, event.name);
    if (alias && alias->terms.starts_with(kTerm)) return parse_u64(alias->terms.substr(kTerm.size()), 0);
  }
  return std::nullopt;
}

// The same event as the user typed it, on whatever type of core.
bool differ_in_core_type_only(const EventSpec& a, const EventSpec& b) {
  return a.one_core_type && b.one_core_type && a.typed_position == b.typed_position && a.cgroup == b.cgroup &&
         a.twin_of.has_value() == b.twin_of.has_value();
}

void merge_event(EventPlan& plan, size_t from, size_t into) {
  std::vector<Scope>& scopes = plan.events[into].scopes;
  scopes.insert(scopes.end(), plan.events[from].scopes.begin(), plan.events[from].scopes.end());
  std::ranges::sort(scopes, {}, [](const Scope& scope) {
    const TargetThread thread = thread_of(scope).value_or(TargetThread());
    return std::array{thread.pid, thread.tid, cpu_of(scope).value_or(-1)};
  });
  scopes.erase(std::unique(scopes.begin(), scopes.end()), scopes.end());
  plan.events.erase(plan.events.begin() + static_cast<ptrdiff_t>(from));
  for (PlannedEvent& event : plan.events) {
    std::optional<size_t>& twin_of = event.spec.twin_of;
    if (twin_of && *twin_of >= from) twin_of = *twin_of == from ? into : *twin_of - 1;
  }
}

}  // namespace

bool avoid_extended_type(EventSpec& spec, const Scope& scope, const Roots& roots) {
  Attr& attr = spec.attr;
  const u64 generic = attr.config & 0xffffffff;
  if ((attr.type != PERF_TYPE_HARDWARE && attr.type != PERF_TYPE_HW_CACHE) || generic == attr.config) return false;
  // The kernel offers a plain event to each PMU in turn, and one declines it only for a CPU that is not its own.
  if (cpu_of(scope)) {
    attr.config = generic;
    return true;
  }
  for (const Pmu& pmu : list_core_pmus(roots)) {
    const std::optional<u64> number = pmu.name == spec.pmu ? arm_event_number(pmu, attr.type, generic) : std::nullopt;
    if (!number) continue;
    attr.type = pmu.type;
    attr.config = *number;
    return true;
  }
  return false;
}

bool join_substituted_core_types(std::span<const OpenEvent> opened, EventPlan& plan) {
  const auto in_a_group = [&](size_t index) {
    return opened[index].spec.in_group || (index + 1 < opened.size() && opened[index + 1].spec.in_group);
  };
  for (size_t index = 0; index < opened.size(); ++index) {
    const EventSpec& substituted = opened[index].spec;
    if (!substituted.one_core_type || !is_clock(substituted.attr) || in_a_group(index)) continue;
    std::vector<size_t> kin;
    for (size_t other = 0; other < plan.events.size(); ++other) {
      if (differ_in_core_type_only(plan.events[other].spec, substituted)) kin.push_back(other);
    }
    for (; kin.size() > 1; kin.pop_back()) merge_event(plan, kin.back(), kin.front());
    EventSpec& joined = plan.events[kin.front()].spec;
    substitute_cpu_clock(joined);
    joined.one_core_type = false;
    joined.cpus.reset();
    return true;
  }
  return false;
}

}  // namespace prof
