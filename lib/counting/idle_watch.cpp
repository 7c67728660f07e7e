#include "counting/idle_watch.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "host/cgroup_id.h"

namespace prof {
namespace {

// "cpu3 USER NICE SYSTEM IDLE IOWAIT ...". A CPU whose last task waits for a disk is idle too.
std::map<int, u64> read_idle_times(const Roots& roots) {
  const u64 tick_ns = kNsPerSecond / static_cast<u64>(::sysconf(_SC_CLK_TCK));
  const std::string text = read_file(roots.proc + "/stat").value_or("");
  std::map<int, u64> times;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("cpu")) break;
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 6) continue;
    const std::optional<u64> cpu = parse_u64(words[0].substr(3));
    const std::optional<u64> idle = parse_u64(words[4]);
    const std::optional<u64> waiting = parse_u64(words[5]);
    if (cpu && idle && waiting) times[static_cast<int>(*cpu)] = (*idle + *waiting) * tick_ns;
  }
  return times;
}

}  // namespace

// The idle tasks are in the root cgroup.
bool counts_idle_time(const EventSpec& spec) {
  return is_clock(spec.attr) && (!spec.cgroup || is_root_cgroup_id(spec.cgroup->id));
}

void IdleWatch::mark(u64 now_ns) {
  if (wanted_) start_ = std::exchange(end_, Mark{now_ns, read_idle_times(roots_)});
}

void IdleWatch::apply(std::span<const CountedEvent> events, std::span<Reading> readings, bool may_pause) const {
  const u64 length_ns = end_.time_ns - start_.time_ns;
  for (Reading& reading : readings) {
    const auto* whole = std::get_if<OfCpu>(&reading.scope);
    if (whole == nullptr || reading.value.value == 0 || !counts_idle_time(events[reading.event].spec)) continue;
    reading.idle_share.reset();
    const auto before = start_.idle_ns.find(whole->cpu);
    const auto after = end_.idle_ns.find(whole->cpu);
    if (before == start_.idle_ns.end() || after == end_.idle_ns.end() || length_ns < kShortestIdlePeriodNs) continue;
    if (may_pause && reading.value.value < length_ns - length_ns / 50) continue;
    // Rounding may take it over 1. That stays, to cancel in a sum with the CPUs that were rounded down.
    reading.idle_share =
        static_cast<double>(after->second - std::min(after->second, before->second)) / static_cast<double>(length_ns);
  }
}

}  // namespace prof
