#include "counting/cells.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"

namespace prof {

std::string_view unit_of(const EventSpec& spec) { return is_clock(spec.attr) ? std::string_view("msec") : spec.unit; }

std::string count_text(const EventSpec& spec, const Count& count, const StatFormat& options,
                       std::optional<int> decimals) {
  if (count.state == Count::State::NotSupported) return "<not supported>";
  if (count.state == Count::State::NotCounted) return "<not counted>";
  const double scale = is_clock(spec.attr) ? 1e-6 : spec.scale;
  const long double value = (options.scaled ? count.estimate : count.raw) * scale;
  const int digits = decimals.value_or(std::floor(scale) == scale ? 0 : 2);
  // fmt 9 ignores the precision of a small long double, and a double would round a large count.
  if (value < 0x1p53) return fmt::format("{:.{}f}", static_cast<double>(value), digits);
  return fmt::format("{:.{}f}", value, digits);
}

std::string place_text(const Row& row, Aggregation by) {
  return by == Aggregation::Cpu ? "CPU" + row.place : row.place;
}

std::string_view place_key(Aggregation by) {
  switch (by) {
    case Aggregation::Cpu:
      return "cpu";
    case Aggregation::Core:
      return "core";
    case Aggregation::Die:
      return "die";
    case Aggregation::Socket:
      return "socket";
    case Aggregation::Thread:
      return "thread";
    case Aggregation::Global:
      break;
  }
  return "";
}

std::string_view cgroup_name(const EventSpec& spec) {
  return spec.cgroup ? std::string_view(spec.cgroup->name) : std::string_view();
}

bool has_cgroups(const Period& period) {
  return std::any_of(period.events.begin(), period.events.end(),
                     [](const CountedEvent& event) { return event.spec.cgroup.has_value(); });
}

std::string seconds_text(u64 ns) { return fmt::format("{}.{:09}", ns / kNsPerSecond, ns % kNsPerSecond); }

std::vector<std::string> usage_lines(const CgroupPeriod& cgroup) {
  std::vector<std::string> lines;
  const CgroupUsage& usage = cgroup.usage;
  if (const auto& throttling = usage.throttling) {
    lines.push_back(printable(fmt::format(
        "{}: throttled for {:.2f} msec in {} of {}{}", cgroup.name, static_cast<double>(throttling->throttled_ns) / 1e6,
        throttling->throttled_periods, count_of(throttling->periods, "period"),
        throttling->ancestor.empty() ? "" : " by the limit of " + throttling->ancestor)));
  }
  std::string pressures;
  for (size_t i = 0; i < kPressureResources.size(); ++i) {
    const std::optional<Pressure>& pressure = usage.pressure[i];
    if (!pressure) continue;
    pressures += fmt::format("  {} {:.2f}%", kPressureResources[i], usage.percent_of_time(pressure->some_ns));
    if (pressure->full_ns) pressures += fmt::format("/{:.2f}%", usage.percent_of_time(*pressure->full_ns));
  }
  if (!pressures.empty()) lines.push_back(fmt::format("{}: pressure (some/full){}", printable(cgroup.name), pressures));
  return lines;
}

}  // namespace prof
