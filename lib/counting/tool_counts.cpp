#include "counting/tool_counts.h"

namespace prof {
namespace {

std::optional<u64> time_ns(ToolEvent event, const Period& period, bool rusage_matches) {
  if (event == ToolEvent::DurationTime) return period.elapsed_ns;
  if (!rusage_matches || !period.command_times) return std::nullopt;
  return event == ToolEvent::UserTime ? period.command_times->user_ns : period.command_times->system_ns;
}

}  // namespace

void fill_tool_counts(Period& period, bool rusage_matches) {
  std::vector<bool> filled(period.events.size());
  std::vector<Row> rows;
  for (Row& row : period.rows) {
    if (const ToolEvent event = period.events[row.event].spec.tool; event != ToolEvent::None) {
      // One row, as in perf, so that a sum over CPUs or threads is still the time.
      if (filled[row.event]) continue;
      filled[row.event] = true;
      row.count = {.state = Count::State::NotCounted};
      if (const std::optional<u64> ns = time_ns(event, period, rusage_matches)) {
        const auto value = static_cast<long double>(*ns);
        row.count = {Count::State::Counted, value, value, *ns, *ns, *ns};
      }
    }
    rows.push_back(std::move(row));
  }
  period.rows = std::move(rows);
}

std::optional<Notice> explain_tool_counts(std::span<const CountedEvent> events, bool rusage_matches) {
  const auto needs_rusage = [](const CountedEvent& event) {
    return event.spec.tool == ToolEvent::UserTime || event.spec.tool == ToolEvent::SystemTime;
  };
  if (rusage_matches || std::none_of(events.begin(), events.end(), needs_rusage)) return std::nullopt;
  return Notice{"user_time and system_time are known only for the whole run of a command",
                "they are not counted with -a, -C, -p, -t, -i, -D or -I; task-clock or cpu-clock is"};
}

}  // namespace prof
