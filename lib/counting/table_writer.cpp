#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "counting/cells.h"

namespace prof {
namespace {

constexpr size_t kIntervalsPerHeading = 25;
constexpr size_t kMetricWidth = 35;

struct Layout {
  std::string_view heading;  // of the columns between an interval's time and its counts
  size_t place_width;
};

Layout layout_of(Aggregation by) {
  switch (by) {
    case Aggregation::Cpu:
      return {"CPU       ", 11};
    case Aggregation::Core:
      return {"core            cpus", 16};
    case Aggregation::Die:
      return {"die          cpus", 13};
    case Aggregation::Socket:
      return {"socket cpus", 7};
    case Aggregation::Thread:
      return {"            comm-pid     ", 26};
    case Aggregation::Global:
      break;
  }
  return {"", 0};
}

std::string with_grouped_digits(std::string number) {
  for (size_t end = std::min(number.find('.'), number.size()); end > 3; end -= 3) number.insert(end - 3, 1, ',');
  return number;
}

std::string metric_text(const std::optional<Metric>& metric) {
  if (!metric) return "";
  const std::string value = fmt::format("{:.{}f}", metric->value, metric->decimals);
  if (metric->percent) return fmt::format(" # {:>7}% {}", value, metric->unit);
  return fmt::format(" # {:>{}}{} {}", value, 5 + metric->decimals, metric->decimals == 2 ? " " : "", metric->unit);
}

std::string deviation_text(double percent) { return fmt::format("  ( +-{:6.2f}% )", percent); }

class TableWriter : public PeriodWriter {
 public:
  TableWriter(StatFormat options, std::string subject, bool group_digits)
      : options_(options), subject_(std::move(subject)), group_digits_(group_digits) {}

  void write(const Period& period, Sink& out) override {
    if (period.interval_end_ns) {
      write_interval(period, out);
    } else {
      write_summary(period, out);
    }
  }

 private:
  void write_interval(const Period& period, Sink& out) {
    if (intervals_++ % kIntervalsPerHeading == 0) {
      const std::string_view heading = layout_of(options_.aggregation).heading;
      out.print("#           time{}{}             counts unit events\n", heading.empty() ? "" : " ", heading);
    }
    const std::string time = seconds_text(*period.interval_end_ns);
    write_rows(period, fmt::format("{:>16} ", time), out);
    write_usage(period, fmt::format("#{:>15} ", time), out);
  }

  void write_summary(const Period& period, Sink& out) const {
    out.print("\n Performance counter stats for {}{}:\n\n", printable(subject_),
              period.repeats ? fmt::format(" ({})", count_of(period.repeats->runs, "run")) : "");
    write_rows(period, "", out);
    if (!period.rows.empty()) out.write("\n");
    if (write_usage(period, "       ", out)) out.write("\n");

    if (period.repeats) {
      const double mean = static_cast<double>(period.elapsed_ns) / 1e9;
      const double deviation = period.repeats->elapsed_deviation_ns / 1e9;
      // Three digits of the deviation, and the mean to match.
      const int decimals =
          deviation > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(deviation))), 2, 9) : 9;
      out.print("{0:18.{2}f} +- {1:.{2}f} seconds time elapsed{3}\n\n", mean, deviation, decimals,
                deviation_text(mean > 0 ? 100 * deviation / mean : 0));
      return;
    }
    out.print("{:>18} seconds time elapsed\n\n", seconds_text(period.elapsed_ns));
    if (const auto& times = period.command_times) {
      out.print("{:>18} seconds user\n{:>18} seconds sys\n\n", seconds_text(times->user_ns),
                seconds_text(times->system_ns));
    }
  }

  void write_rows(const Period& period, std::string_view prefix, Sink& out) const {
    size_t unit_width = 4;
    size_t name_width = has_cgroups(period) ? 25 : 32;
    size_t cgroup_width = 0;
    for (const CountedEvent& event : period.events) {
      unit_width = std::max(unit_width, unit_of(event.spec).size());
      name_width = std::max(name_width, event.spec.name.size());
      cgroup_width = std::max(cgroup_width, cgroup_name(event.spec).size());
    }
    for (const Row& row : period.rows) {
      const EventSpec& spec = period.events[row.event].spec;
      std::string count = count_text(spec, row.count, options_);
      if (group_digits_ && row.count.counted()) count = with_grouped_digits(std::move(count));
      std::string line = fmt::format("{}{}{:>18} {:<{}} {:<{}}", prefix, place_columns(row), count,
                                     printable(unit_of(spec)), unit_width, printable(spec.name), name_width);
      if (cgroup_width > 0) line += fmt::format(" {:<{}}", printable(cgroup_name(spec)), cgroup_width);
      line += fmt::format("{:<{}}", metric_text(row.metric), kMetricWidth);
      if (row.deviation_percent > 0) line += deviation_text(row.deviation_percent);
      if (row.count.running_ns < row.count.enabled_ns) line += fmt::format("  ({:.2f}%)", row.count.running_percent());
      line.erase(line.find_last_not_of(' ') + 1);
      out.print("{}\n", line);
    }
  }

  std::string place_columns(const Row& row) const {
    const Aggregation by = options_.aggregation;
    const size_t width = layout_of(by).place_width;
    const std::string place = printable(place_text(row, by));
    if (groups_cpus(by)) return fmt::format("{:<{}}{:>4} ", place, width, row.cpus);
    if (by != Aggregation::Thread) return fmt::format("{:<{}}", place, width);
    const size_t dash = std::min(place.rfind('-'), place.size());
    return fmt::format("{:<{}}", fmt::format("{:>16}{}", place.substr(0, dash), place.substr(dash)), width);
  }

  // Whether there was any.
  static bool write_usage(const Period& period, std::string_view prefix, Sink& out) {
    bool any = false;
    for (const CgroupPeriod& cgroup : period.cgroups) {
      for (const std::string& line : usage_lines(cgroup)) {
        out.print("{}{}\n", prefix, line);
        any = true;
      }
    }
    return any;
  }

  StatFormat options_;
  std::string subject_;
  bool group_digits_;
  size_t intervals_ = 0;
};

}  // namespace

std::unique_ptr<PeriodWriter> make_table_writer(StatFormat options, std::string subject, bool group_digits) {
  return std::make_unique<TableWriter>(options, std::move(subject), group_digits);
}

}  // namespace prof
