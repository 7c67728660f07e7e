#include "events/running_time.h"

#include <cmath>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"

namespace prof {
namespace {

// Counters are switched and read one after another, so their times never agree exactly.
constexpr u64 kLeastStarvedNs = 5 * kNsPerMs;
constexpr u64 kLeastMissingNs = 30 * kNsPerMs;
constexpr u64 kLeastMissingPercent = 5;

std::string with_cgroup(const EventSpec& spec) {
  return spec.cgroup ? fmt::format("{} in cgroup '{}'", spec.name, spec.cgroup->name) : spec.name;
}

// The times of one event as the user typed it: with its twin, and on every type of core.
class RunningTime {
 public:
  void add(const EventSet& events, const OpenEvent& event) {
    const bool is_twin = event.spec.twin_of.has_value();
    if (!is_twin) names_.push_back(with_cgroup(event.spec));
    one_core_type_ = event.spec.one_core_type;
    from_exec_ |= event.spec.attr.enable_on_exec != 0;
    for (const Counter& counter : event.counters) {
      const Result<CounterValue> value = events.read(event, counter);
      if (!value) continue;
      running_ns_ += value->running_ns;
      if (const std::optional<TargetThread> thread = thread_of(counter.scope)) {
        // A task's counter stays enabled while the task is on other CPUs, so one CPU's time stands for all.
        u64& enabled_ns = of_threads_[{thread->tid, is_twin}];
        enabled_ns = std::max(enabled_ns, value->enabled_ns);
      } else {
        CounterValue& of_cpu = of_cpus_[std::get<OfCpu>(counter.scope).cpu];
        of_cpu.enabled_ns += value->enabled_ns;
        of_cpu.running_ns += value->running_ns;
      }
    }
  }

  std::optional<Notice> explain(u64 command_ns) const {
    u64 enabled_ns = 0;
    CpuList starved;
    for (const auto& entry : of_threads_) enabled_ns += entry.second;
    if (from_exec_) enabled_ns = std::max(enabled_ns, command_ns);
    for (const auto& [cpu, times] : of_cpus_) {
      enabled_ns += times.enabled_ns;
      if (times.running_ns == 0 && times.enabled_ns >= kLeastStarvedNs) starved.push_back(cpu);
    }
    const u64 missing_ns = enabled_ns - std::min(enabled_ns, running_ns_);
    const bool never_ran = running_ns_ == 0 && enabled_ns >= kLeastStarvedNs;
    if (!never_ran && starved.empty() &&
        missing_ns < std::max(kLeastMissingNs, enabled_ns / 100 * kLeastMissingPercent))
      return std::nullopt;

    const std::string name = join(names_, " and ");
    const bool of_one_core_type = one_core_type_ && names_.size() == 1 && !of_threads_.empty();
    if (never_ran) return make_notice(NoticeKind::NeverCounted, {name, of_one_core_type});
    const double share = static_cast<double>(running_ns_) / static_cast<double>(enabled_ns);
    return make_notice(NoticeKind::PartlyCounted,
                       {name, of_one_core_type, std::llround(1000 * share), format_cpu_list(starved)});
  }

 private:
  std::vector<std::string> names_;
  bool one_core_type_ = false;
  bool from_exec_ = false;
  u64 running_ns_ = 0;
  std::map<std::pair<int, bool>, u64> of_threads_;  // time enabled, by thread and whether it is the twin's
  std::map<int, CounterValue> of_cpus_;
};

// The CPU time of a launched command, or 0. A child that exits may add no enabled time to the counters of the CPUs
// that it has left, so no CPU's has it all. A tracking event that began at the same exec ran whenever the command did.
u64 command_time_ns(const EventSet& events) {
  const auto tracks_command = [](const OpenEvent& event) {
    return event.spec.tracking && event.spec.attr.enable_on_exec && !needs_hardware_counter(event.spec.attr);
  };
  const auto tracking = std::ranges::find_if(events.events(), tracks_command);
  if (tracking == events.events().end() || events.was_paused()) return 0;
  u64 running_ns = 0;
  for (const Counter& counter : tracking->counters)
    running_ns += events.read(*tracking, counter).value_or(CounterValue()).running_ns;
  return running_ns;
}

// A group runs as a whole, so its leader's times are those of all.
bool leads_hardware(std::span<const OpenEvent> from_leader) {
  if (from_leader.front().spec.in_group) return false;
  for (const OpenEvent& event : from_leader) {
    if (&event != from_leader.data() && !event.spec.in_group) break;
    if (needs_hardware_counter(event.spec.attr)) return true;
  }
  return false;
}

}  // namespace

bool needs_hardware_counter(const Attr& attr) {
  return attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_TRACEPOINT && attr.type != PERF_TYPE_BREAKPOINT;
}

std::vector<Notice> explain_evictions(const EventSet& events) {
  std::vector<Notice> notices;
  for (const OpenEvent& event : events.events()) {
    const auto evicted = [&](const Counter& counter) { return events.is_evicted(event, counter); };
    if (std::ranges::none_of(event.counters, evicted)) continue;
    Notice notice = make_notice(NoticeKind::PinnedEventEvicted, {with_cgroup(event.spec)});
    if (std::ranges::find(notices, notice) == notices.end()) notices.push_back(std::move(notice));
  }
  return notices;
}

std::vector<Notice> explain_counter_shortage(const EventSet& events) {
  // By position, cgroup and, for the several events of a glob or an uncore alias, their index.
  std::map<std::tuple<size_t, std::string, size_t>, RunningTime> times;
  const std::span<const OpenEvent> all = events.events();
  for (size_t index = 0; index < all.size(); ++index) {
    const EventSpec& spec = all[index].spec;
    if (!spec.ring || spec.tracking || !leads_hardware(all.subspan(index))) continue;
    times[{spec.typed_position, spec.cgroup ? spec.cgroup->directory : "",
           spec.one_core_type ? all.size() : spec.twin_of.value_or(index)}]
        .add(events, all[index]);
  }
  std::vector<Notice> notices = explain_evictions(events);
  const u64 command_ns = times.empty() ? 0 : command_time_ns(events);
  for (const auto& entry : times) {
    if (std::optional<Notice> notice = entry.second.explain(command_ns)) notices.push_back(std::move(*notice));
  }
  return notices;
}

}  // namespace prof
