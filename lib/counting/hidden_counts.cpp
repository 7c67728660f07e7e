#include "counting/hidden_counts.h"

#include "base/text.h"

namespace prof {
namespace {

bool is_software(const Attr& attr, u64 config) { return attr.type == PERF_TYPE_SOFTWARE && attr.config == config; }

bool is_hidden(const CountedEvent& event) {
  const Attr& attr = event.spec.attr;
  if (!event.supported || !event.kernel_hidden) return false;
  // System call tracepoints are handed the user's registers, and so pass for user space.
  if (attr.type == PERF_TYPE_TRACEPOINT) return !event.spec.name.starts_with("syscalls:");
  return is_software(attr, PERF_COUNT_SW_CONTEXT_SWITCHES) || is_software(attr, PERF_COUNT_SW_CPU_MIGRATIONS) ||
         is_software(attr, PERF_COUNT_SW_CGROUP_SWITCHES);
}

}  // namespace

void replace_hidden_counts(Period& period, std::optional<u64> context_switches) {
  for (Row& row : period.rows) {
    const CountedEvent& event = period.events[row.event];
    // A tracepoint that did fire is a uprobe.
    if (!is_hidden(event) || row.count.raw != 0) continue;
    if (context_switches && is_software(event.spec.attr, PERF_COUNT_SW_CONTEXT_SWITCHES)) {
      row.count.raw = row.count.estimate = *context_switches;
    } else {
      row.count = {.state = Count::State::NotCounted};
    }
  }
}

std::optional<Notice> explain_hidden_counts(std::span<const CountedEvent> events, bool context_switches_known) {
  std::vector<std::string> marked;
  std::vector<std::string> clauses;
  for (const CountedEvent& event : events) {
    if (!is_hidden(event)) continue;
    if (context_switches_known && is_software(event.spec.attr, PERF_COUNT_SW_CONTEXT_SWITCHES)) {
      clauses = {"context switches are taken from rusage"};
    } else {
      marked.push_back(event.spec.name);
    }
  }
  if (marked.size() > 3) marked = {marked[0], marked[1], fmt::format("and {} more", marked.size() - 2)};
  if (!marked.empty()) clauses.push_back(join(marked, ", ") + " cannot be counted from user space");
  for (const CountedEvent& event : events) {
    if (!event.kernel_hidden || !is_clock(event.spec.attr)) continue;
    clauses.push_back(event.spec.name + " still includes kernel time");
    break;
  }
  if (clauses.empty()) return std::nullopt;
  return Notice{join(clauses, "; ")};
}

}  // namespace prof
