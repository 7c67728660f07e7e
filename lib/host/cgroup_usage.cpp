#include "host/cgroup_usage.h"

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "host/cgroup_id.h"
#include "host/memory.h"

namespace prof {
namespace {

constexpr u64 kNsPerUs = 1000;

bool has_cpu_controller(const Mount& mount) { return mount.type == "cgroup" && mount.has_option("cpu"); }
bool is_unified(const Mount& mount) { return mount.type == "cgroup2"; }

std::optional<std::string> directory_of(const std::string& path, std::span<const Mount> mounts,
                                        bool (*in_hierarchy)(const Mount&)) {
  for (const Mount& mount : mounts) {
    if (auto directory = in_hierarchy(mount) ? directory_in(mount, path) : std::nullopt) return directory;
  }
  return std::nullopt;
}

bool has_cpu_limit(const std::string& directory) {
  if (const auto limit = read_line(directory + "/cpu.max")) return !limit->starts_with("max");
  return read_integer(directory + "/cpu.cfs_quota_us").value_or(-1) > 0;
}

std::optional<Throttling> read_throttling(const std::string& directory) {
  const MemoryFigures stat = read_figures(directory + "/cpu.stat");
  const auto periods = find_figure(stat, "nr_periods");
  const auto throttled_periods = find_figure(stat, "nr_throttled");
  const auto throttled_us = find_figure(stat, "throttled_usec");
  const auto throttled_ns = throttled_us ? *throttled_us * kNsPerUs : find_figure(stat, "throttled_time");
  if (!periods || !throttled_periods || !throttled_ns) return std::nullopt;
  return Throttling{*periods, *throttled_periods, *throttled_ns};
}

std::optional<Pressure> read_pressure(const std::string& directory, std::string_view resource) {
  std::optional<Pressure> pressure;
  for (const PressureLine& line : read_pressure_lines(fmt::format("{}/{}.pressure", directory, resource), resource)) {
    if (line.kind == "some") pressure = Pressure{line.total_ns};
    if (line.kind == "full" && pressure) pressure->full_ns = line.total_ns;
  }
  return pressure;
}

CgroupUsage combine(const CgroupUsage& a, const CgroupUsage& b, u64 (*of)(u64, u64)) {
  CgroupUsage usage{of(a.time_ns, b.time_ns)};
  if (a.throttling && b.throttling) {
    usage.throttling = {of(a.throttling->periods, b.throttling->periods),
                        of(a.throttling->throttled_periods, b.throttling->throttled_periods),
                        of(a.throttling->throttled_ns, b.throttling->throttled_ns), a.throttling->ancestor};
  }
  for (size_t i = 0; i < usage.pressure.size(); ++i) {
    const std::optional<Pressure>& first = a.pressure[i];
    const std::optional<Pressure>& second = b.pressure[i];
    if (!first || !second) continue;
    usage.pressure[i] = Pressure{of(first->some_ns, second->some_ns)};
    if (first->full_ns && second->full_ns) usage.pressure[i]->full_ns = of(*first->full_ns, *second->full_ns);
  }
  return usage;
}

}  // namespace

double CgroupUsage::percent_of_time(u64 ns) const {
  return time_ns == 0 ? 0 : std::min(100.0, 100 * static_cast<double>(ns) / static_cast<double>(time_ns));
}

CgroupUsage usage_between(CgroupUsage earlier, const CgroupUsage& later) {
  if (later.throttling && later.throttling_id != earlier.throttling_id)
    earlier.throttling = Throttling{.ancestor = later.throttling->ancestor};
  if (later.pressure_id != earlier.pressure_id) earlier.pressure.fill(Pressure{0, 0});
  return combine(earlier, later, [](u64 before, u64 after) { return after - std::min(before, after); });
}

CgroupUsage& operator+=(CgroupUsage& sum, const CgroupUsage& part) {
  return sum = combine(sum, part, [](u64 a, u64 b) { return a + b; });
}

std::optional<u64> read_cgroup_cpu_ns(const std::string& directory) {
  const std::optional<u64> used_us = find_figure(read_figures(directory + "/cpu.stat"), "usage_usec");
  return used_us ? std::optional(*used_us * kNsPerUs) : std::nullopt;
}

CgroupUsageReader::CgroupUsageReader(const Cgroup& cgroup, std::span<const Mount> mounts)
    : unified_directory_(directory_of(cgroup.path, mounts, is_unified)) {
  const bool v1 = std::any_of(mounts.begin(), mounts.end(), has_cpu_controller);
  const auto in_hierarchy = v1 ? has_cpu_controller : is_unified;
  cpu_directory_ = directory_of(cgroup.path, mounts, in_hierarchy);
  // v1's hierarchies are independent: where the path is missing, nothing says which cpu cgroup holds its tasks.
  if (!cpu_directory_ || (v1 && !read_throttling(*cpu_directory_))) return;
  for (std::string path = cgroup.path; !path.empty(); path.erase(path.rfind('/'))) {
    const auto directory = directory_of(path, mounts, in_hierarchy);
    if (!directory) break;
    if (!has_cpu_limit(*directory)) continue;
    cpu_directory_ = directory;
    if (path != cgroup.path) ancestor_ = path;
    break;
  }
}

CgroupUsage CgroupUsageReader::read() const {
  CgroupUsage usage{monotonic_ns()};
  if (cpu_directory_) usage.throttling_id = cgroup_id_at(*cpu_directory_).value_or(0);
  if (unified_directory_) usage.pressure_id = cgroup_id_at(*unified_directory_).value_or(0);
  if (cpu_directory_) usage.throttling = read_throttling(*cpu_directory_);
  if (usage.throttling) usage.throttling->ancestor = ancestor_;
  for (size_t i = 0; unified_directory_ && i < usage.pressure.size(); ++i) {
    usage.pressure[i] = read_pressure(*unified_directory_, kPressureResources[i]);
  }
  return usage;
}

}  // namespace prof
