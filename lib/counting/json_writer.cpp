#include <cmath>
#include <map>

#include "base/json.h"
#include "counting/cells.h"

namespace prof {
namespace {

double rounded(double value, int decimals) {
  const double shift = std::pow(10, decimals);
  return std::round(value * shift) / shift;
}

void write_usage(const CgroupUsage& usage, JsonWriter& json) {
  if (const auto& throttling = usage.throttling) {
    json.key("throttling").begin_object();
    json.field("periods", throttling->periods).field("throttled-periods", throttling->throttled_periods);
    json.field("throttled-ns", throttling->throttled_ns);
    if (!throttling->ancestor.empty()) json.field("limit-of", throttling->ancestor);
    json.end_object();
  }
  for (size_t i = 0; i < kPressureResources.size(); ++i) {
    const std::optional<Pressure>& pressure = usage.pressure[i];
    if (!pressure) continue;
    json.key(fmt::format("{}-pressure", kPressureResources[i])).begin_object();
    json.field("some-ns", pressure->some_ns).field("some-pcnt", rounded(usage.percent_of_time(pressure->some_ns), 2));
    if (const auto& full_ns = pressure->full_ns) {
      json.field("full-ns", *full_ns).field("full-pcnt", rounded(usage.percent_of_time(*full_ns), 2));
    }
    json.end_object();
  }
}

class JsonLinesWriter : public PeriodWriter {
 public:
  explicit JsonLinesWriter(StatFormat options) : options_(options) {}

  void write(const Period& period, Sink& out) override {
    const bool cgroup_key = has_cgroups(period);
    std::map<std::string_view, const CgroupUsage*> usages;
    for (const CgroupPeriod& cgroup : period.cgroups) usages[cgroup.name] = &cgroup.usage;

    JsonWriter json(out);
    for (const Row& row : period.rows) {
      const EventSpec& spec = period.events[row.event].spec;
      json.begin_object();
      if (period.interval_end_ns) json.field("interval", static_cast<double>(*period.interval_end_ns) / 1e9);
      if (options_.aggregation != Aggregation::Global) json.field(place_key(options_.aggregation), row.place);
      if (groups_cpus(options_.aggregation)) json.field("aggregate-number", row.cpus);
      json.field("counter-value", count_text(spec, row.count, options_, 6));
      json.field("unit", unit_of(spec)).field("event", spec.name);
      if (cgroup_key) json.field("cgroup", cgroup_name(spec));
      if (period.repeats) json.field("variance", rounded(row.deviation_percent, 2));
      json.field("event-runtime", row.count.running_ns).field("pcnt-running", rounded(row.count.running_percent(), 2));
      const Metric metric = row.metric.value_or(Metric{.unit = ""});
      json.field("metric-value", rounded(metric.value, 6)).field("metric-unit", metric.unit);
      if (const auto usage = usages.find(cgroup_name(spec)); usage != usages.end()) write_usage(*usage->second, json);
      json.end_object();
    }
  }

 private:
  StatFormat options_;
};

}  // namespace

std::unique_ptr<PeriodWriter> make_json_writer(StatFormat options) {
  return std::make_unique<JsonLinesWriter>(options);
}

}  // namespace prof
