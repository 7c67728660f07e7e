#include "counting/metrics.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace prof {
namespace {

struct Ratio {
  u32 type;
  u64 part;
  u64 whole;
  std::string_view unit;
  int decimals = 2;
  bool percent = true;
};

constexpr Ratio load_misses(u64 cache, std::string_view unit) {
  const u64 loads = cache | PERF_COUNT_HW_CACHE_OP_READ << 8;
  return {PERF_TYPE_HW_CACHE, loads | PERF_COUNT_HW_CACHE_RESULT_MISS << 16, loads, unit};
}

constexpr Ratio kRatios[] = {
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES, "insn per cycle", 2, false},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "of all branches"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, PERF_COUNT_HW_CACHE_REFERENCES, "of all cache refs", 3},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, PERF_COUNT_HW_CPU_CYCLES, "frontend cycles idle"},
    {PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND, PERF_COUNT_HW_CPU_CYCLES, "backend cycles idle"},
    load_misses(PERF_COUNT_HW_CACHE_L1D, "of all L1-dcache accesses"),
    load_misses(PERF_COUNT_HW_CACHE_L1I, "of all L1-icache accesses"),
    load_misses(PERF_COUNT_HW_CACHE_LL, "of all LL-cache accesses"),
    load_misses(PERF_COUNT_HW_CACHE_DTLB, "of all dTLB cache accesses"),
    load_misses(PERF_COUNT_HW_CACHE_ITLB, "of all iTLB cache accesses"),
};

// On a hybrid CPU the upper half of a generic event's config names its PMU.
u64 generic_config(const Attr& attr) { return attr.config & 0xffffffff; }

Metric rate(double per_second) {
  if (per_second >= 1e9) return {per_second / 1e9, "G/sec"};
  if (per_second >= 1e6) return {per_second / 1e6, "M/sec"};
  if (per_second >= 1e3) return {per_second / 1e3, "K/sec"};
  return {per_second, "/sec"};
}

class Deriver {
 public:
  explicit Deriver(const Period& period) : period_(period) {
    for (const Row& row : period.rows) {
      if (!row.count.counted()) continue;
      const Attr& attr = spec_of(row).attr;
      if (is_clock(attr)) clocks_.try_emplace(site_of(row), value_of(row));
      if (attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE) {
        generic_.try_emplace(key_of(row, generic_config(attr)), value_of(row));
      }
    }
  }

  std::optional<Metric> metric_of(const Row& row) const {
    const Attr& attr = spec_of(row).attr;
    if (!row.count.counted() || period_.elapsed_ns == 0 || spec_of(row).tool != ToolEvent::None) return std::nullopt;
    const double value = value_of(row);
    if (is_clock(attr)) return cpus_utilized(row.count);

    for (const Ratio& ratio : kRatios) {
      if (ratio.type != attr.type || ratio.part != generic_config(attr)) continue;
      const auto whole = generic_.find(key_of(row, ratio.whole));
      if (whole == generic_.end() || whole->second == 0) return std::nullopt;
      return Metric{value / whole->second * (ratio.percent ? 100 : 1), ratio.unit, ratio.decimals, ratio.percent};
    }

    const double time_ns = time_behind(row);
    if (time_ns == 0) return std::nullopt;
    // A clock runs at every privilege level, so the cycles of only some levels do not give a frequency.
    const bool all_cycles = attr.type == PERF_TYPE_HARDWARE && generic_config(attr) == PERF_COUNT_HW_CPU_CYCLES &&
                            !attr.exclude_user && !attr.exclude_kernel;
    return all_cycles ? Metric{value / time_ns, "GHz"} : rate(value * spec_of(row).scale / time_ns * 1e9);
  }

 private:
  using Site = std::pair<std::string_view, std::string_view>;  // place and cgroup
  using Key = std::tuple<Site, std::string_view, unsigned, u32, u64>;

  static double value_of(const Row& row) { return static_cast<double>(row.count.estimate); }
  const EventSpec& spec_of(const Row& row) const { return period_.events[row.event].spec; }

  std::optional<Metric> cpus_utilized(const Count& clock) const {
    if (!clock.idle_ns) return std::nullopt;
    const long double busy_ns = std::max(0.0L, clock.estimate - *clock.idle_ns);
    return Metric{static_cast<double>(busy_ns / period_.elapsed_ns), "CPUs utilized"};
  }

  Site site_of(const Row& row) const {
    const std::optional<Cgroup>& cgroup = spec_of(row).cgroup;
    return {row.place, cgroup ? std::string_view(cgroup->path) : std::string_view()};
  }

  Key key_of(const Row& row, u64 config) const {
    const EventSpec& spec = spec_of(row);
    const Attr& attr = spec.attr;
    const unsigned levels = attr.exclude_user | attr.exclude_kernel << 1 | attr.exclude_hv << 2 |
                            attr.exclude_host << 3 | attr.exclude_guest << 4 | attr.exclude_idle << 5;
    return {site_of(row), spec.pmu, levels, attr.type, config};
  }

  // The clock event's time would be too long for an event that only some of the CPUs count.
  double time_behind(const Row& row) const {
    if (spec_of(row).cpu_wide_only) return static_cast<double>(period_.elapsed_ns);
    if (spec_of(row).one_core_type) return static_cast<double>(row.count.covered_ns);
    const auto clock = clocks_.find(site_of(row));
    return clock == clocks_.end() ? 0 : clock->second;
  }

  const Period& period_;
  std::map<Site, double> clocks_;
  std::map<Key, double> generic_;
};

}  // namespace

void derive_metrics(Period& period) {
  const Deriver deriver(period);
  for (Row& row : period.rows) row.metric = deriver.metric_of(row);
}

}  // namespace prof
