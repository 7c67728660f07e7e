#include "counting/prometheus_text.h"

#include <algorithm>

#include "base/text.h"
#include "counting/cells.h"

namespace prof {

// In the order of kMetricFamilies.
enum class PrometheusTotals::Family : u8 {
  Events,
  Seconds,
  Bytes,
  Joules,
  Enabled,
  Running,
  Unsupported,
  Periods,
  ThrottledPeriods,
  Throttled,
  Stalled,
  Removed,
  Written,
  Interval,
  FailedWrites,
};

namespace {

constexpr long double kSecondsPerNs = 1e-9L;

struct MetricFamily {
  std::string_view name;  // a counter's ends in _total
  std::string_view help;
};

constexpr MetricFamily kMetricFamilies[] = {
    {"prof_events_total", "Times that the event happened."},
    {"prof_event_seconds_total", "Time counted by an event that is a clock."},
    {"prof_event_bytes_total", "Data counted by an event."},
    {"prof_event_joules_total", "Energy counted by an event."},
    {"prof_event_enabled_seconds_total", "Time for which the event wanted a counter."},
    {"prof_event_running_seconds_total", "Time for which the event had a counter."},
    {"prof_event_unsupported", "1 for an event that this machine lacks."},
    {"prof_cgroup_cpu_periods_total", "Periods of the CPU limit in which the cgroup wanted to run."},
    {"prof_cgroup_cpu_throttled_periods_total", "Periods of the CPU limit in which the cgroup was throttled."},
    {"prof_cgroup_cpu_throttled_seconds_total", "Time for which the cgroup was throttled, summed over CPUs."},
    {"prof_cgroup_pressure_seconds_total", "Time for which some or all of the cgroup's tasks were stalled."},
    {"prof_cgroup_removed", "1 for a cgroup that has been removed, until one of its name is counted again."},
    {"prof_last_write_timestamp_seconds", "When the file was written, in Unix time."},
    {"prof_interval_seconds", "Time between writes of the file."},
    {"prof_failed_writes_total", "Times that the file could not be written."},
};

std::string metric_label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char c : printable(value)) {
    if (c == '\\' || c == '"') text += '\\';
    text += c;
  }
  return text + '"';
}

}  // namespace

void PrometheusTotals::add(const Period& period) {
  for (const Row& row : period.rows) add_row(period.events[row.event].spec, row);
  for (const CgroupPeriod& cgroup : period.cgroups) add_usage(cgroup);
}

// An event may be given twice, as with two filters, but a series may not.
const std::string& PrometheusTotals::labels_of(const EventSpec& spec, const Row& row) {
  std::string& labels = labels_[{row.event, row.place}];
  if (!labels.empty()) return labels;
  labels = metric_label("cgroup", cgroup_name(spec)) + ',' + metric_label("event", spec.name);
  if (format_.aggregation != Aggregation::Global)
    labels += ',' + metric_label(place_key(format_.aggregation), row.place);
  if (!spec.filter.empty()) labels += ',' + metric_label("filter", spec.filter);
  if (const u32 uses = ++uses_of_labels_[labels]; uses > 1) labels += ',' + metric_label("copy", std::to_string(uses));
  return labels;
}

void PrometheusTotals::add_row(const EventSpec& spec, const Row& row) {
  struct BaseUnit {
    std::string_view unit;
    Family family;
    long double factor;
  };
  static constexpr BaseUnit kBaseUnits[] = {
      {"", Family::Events, 1},     {"ns", Family::Seconds, kSecondsPerNs}, {"Joules", Family::Joules, 1},
      {"Bytes", Family::Bytes, 1}, {"MiB", Family::Bytes, 1 << 20},        {"MB", Family::Bytes, 1e6L},
  };
  const std::string& labels = labels_of(spec, row);
  const Count& count = row.count;
  if (count.state == Count::State::NotSupported) series_[{Family::Unsupported, labels}] = 1;
  if (count.counted() || count.enabled_ns != 0) {
    series_[{Family::Enabled, labels}] += count.enabled_ns * kSecondsPerNs;
    series_[{Family::Running, labels}] += count.running_ns * kSecondsPerNs;
  }
  if (!count.counted()) return;

  const bool clock = is_clock(spec.attr);
  const std::string_view unit = clock ? std::string_view("ns") : spec.unit;
  const long double value = (format_.scaled ? count.estimate : count.raw) * (clock ? 1 : spec.scale);
  if (const auto* base = std::ranges::find(kBaseUnits, unit, &BaseUnit::unit); base != std::end(kBaseUnits)) {
    series_[{base->family, labels}] += value * base->factor;
  } else {
    series_[{Family::Events, labels + ',' + metric_label("unit", unit)}] += value;
  }
}

void PrometheusTotals::add_usage(const CgroupPeriod& cgroup) {
  if (cgroup.removed) {
    removed_.insert(cgroup.name);
  } else {
    removed_.erase(cgroup.name);
  }
  const auto add_to = [&](Family family, const std::string& more_labels, long double value) {
    series_[{family, metric_label("cgroup", cgroup.name) + more_labels}] += value;
  };
  if (const auto& throttling = cgroup.usage.throttling) {
    const std::string limit = throttling->ancestor.empty() ? "" : ',' + metric_label("limit_of", throttling->ancestor);
    add_to(Family::Periods, limit, throttling->periods);
    add_to(Family::ThrottledPeriods, limit, throttling->throttled_periods);
    add_to(Family::Throttled, limit, throttling->throttled_ns * kSecondsPerNs);
  }
  for (size_t index = 0; index < kPressureResources.size(); ++index) {
    const std::optional<Pressure>& pressure = cgroup.usage.pressure[index];
    if (!pressure) continue;
    const std::string resource = ',' + metric_label("resource", kPressureResources[index]) + ',';
    add_to(Family::Stalled, resource + metric_label("kind", "some"), pressure->some_ns * kSecondsPerNs);
    if (pressure->full_ns)
      add_to(Family::Stalled, resource + metric_label("kind", "full"), *pressure->full_ns * kSecondsPerNs);
  }
}

std::string PrometheusTotals::text(const FileFacts& facts) const {
  std::string out;
  std::optional<Family> current;
  const auto write = [&](Family family, std::string_view labels, long double value) {
    const MetricFamily& about = kMetricFamilies[static_cast<size_t>(family)];
    if (std::exchange(current, family) != family) {
      out += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", about.name, about.help,
                         about.name.ends_with("_total") ? "counter" : "gauge");
    }
    out += fmt::format("{}{{{}}} {}\n", about.name, labels, static_cast<double>(value));
  };
  for (const auto& [key, value] : series_) write(key.first, key.second, value);
  for (const std::string& cgroup : removed_) write(Family::Removed, metric_label("cgroup", cgroup), 1);
  const std::string file = metric_label("file", facts.file);
  write(Family::Written, file, facts.written_unix_ns * kSecondsPerNs);
  write(Family::Interval, file, facts.interval_ns * kSecondsPerNs);
  write(Family::FailedWrites, file, facts.failed_writes);
  return out;
}

}  // namespace prof
