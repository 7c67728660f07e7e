#include "base/text.h"
#include "counting/cells.h"

namespace prof {
namespace {

// A spreadsheet would run a cell that starts like a formula, and a script would skip a line that starts with '#'.
std::string inert(std::string_view name) {
  if (name.find_first_of("=+-@#") != 0) return printable(name);
  return fmt::format("\\x{:02x}{}", static_cast<int>(name[0]), printable(name.substr(1)));
}

class CsvWriter : public PeriodWriter {
 public:
  CsvWriter(StatFormat options, std::string separator) : options_(options), separator_(std::move(separator)) {}

  void write(const Period& period, Sink& out) override {
    const bool cgroup_column = has_cgroups(period);
    const std::string time = period.interval_end_ns ? seconds_text(*period.interval_end_ns) : "";
    for (const Row& row : period.rows) {
      const EventSpec& spec = period.events[row.event].spec;
      std::vector<std::string> cells;
      if (period.interval_end_ns) cells.push_back(fmt::format("{:>16}", time));
      if (options_.aggregation != Aggregation::Global) cells.push_back(inert(place_text(row, options_.aggregation)));
      if (groups_cpus(options_.aggregation)) cells.push_back(std::to_string(row.cpus));
      cells.push_back(count_text(spec, row.count, options_));
      cells.push_back(inert(unit_of(spec)));
      cells.push_back(inert(spec.name));
      if (cgroup_column) cells.push_back(inert(cgroup_name(spec)));
      if (period.repeats) cells.push_back(fmt::format("{:.2f}%", row.deviation_percent));
      cells.push_back(std::to_string(row.count.running_ns));
      cells.push_back(fmt::format("{:.2f}", row.count.running_percent()));
      cells.push_back(row.metric ? fmt::format("{:.{}f}", row.metric->value, row.metric->decimals) : "");
      cells.emplace_back(row.metric ? row.metric->unit : "");
      for (std::string& cell : cells) quote_if_needed(cell);
      out.print("{}\n", join(cells, separator_));
    }
    for (const CgroupPeriod& cgroup : period.cgroups) {
      for (const std::string& line : usage_lines(cgroup)) out.print("# {}{}{}\n", time, time.empty() ? "" : " ", line);
    }
  }

 private:
  void quote_if_needed(std::string& cell) const {
    if (cell.find(separator_) == std::string::npos && cell.find('"') == std::string::npos) return;
    std::string quoted = "\"";
    for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
    cell = quoted + '"';
  }

  StatFormat options_;
  std::string separator_;
};

}  // namespace

std::unique_ptr<PeriodWriter> make_csv_writer(StatFormat options, std::string separator) {
  return std::make_unique<CsvWriter>(options, std::move(separator));
}

}  // namespace prof
