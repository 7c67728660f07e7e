#include "counting/readings.h"

#include <algorithm>
#include <map>

#include "base/notice.h"
#include "events/running_time.h"

namespace prof {
namespace {

u64 gain(u64 now, u64 before) { return now - std::min(now, before); }

// A task's event on a hybrid CPU stays enabled while the task is on another type of core, so only the time that the
// same event ran on no type of core was lost to multiplexing.
class CoreTypeTimes {
 public:
  CoreTypeTimes(std::span<const CountedEvent> events, std::span<const Reading> readings) : events_(events) {
    for (const Reading& reading : readings) {
      if (!applies_to(reading)) continue;
      Total& total = totals_[key_of(reading)];
      total.running_ns += reading.value.running_ns;
      total.all_supported = total.all_supported && events[reading.event].supported;
      ++total.core_types;
    }
  }

  bool applies_to(const Reading& reading) const {
    return events_[reading.event].spec.one_core_type && std::holds_alternative<OfThread>(reading.scope);
  }

  // Where a type of core went unmeasured, the two kinds of missing time cannot be told apart.
  u64 accounted_ns(const Reading& reading) const {
    const Total& total = totals_.at(key_of(reading));
    return total.core_types > 1 && total.all_supported ? total.running_ns : reading.value.enabled_ns;
  }

 private:
  struct Total {
    u64 running_ns = 0;
    size_t core_types = 0;
    bool all_supported = true;
  };
  using Key = std::pair<size_t, int>;

  Key key_of(const Reading& reading) const {
    return {events_[reading.event].spec.typed_position, std::get<OfThread>(reading.scope).thread.tid};
  }

  std::span<const CountedEvent> events_;
  std::map<Key, Total> totals_;
};

Count scale(const Reading& reading, u64 accounted_ns) {
  const CounterValue& value = reading.value;
  Count count{.state = Count::State::NotCounted, .enabled_ns = value.enabled_ns, .running_ns = value.running_ns};
  if (accounted_ns == 0) count.starved_ns = value.enabled_ns;
  if (value.running_ns == 0) return count;
  const long double factor = std::max(1.0L, static_cast<long double>(value.enabled_ns) / accounted_ns);
  count.state = Count::State::Counted;
  count.raw = value.value;
  count.estimate = count.raw * factor;
  count.covered_ns = static_cast<u64>(value.running_ns * factor);
  count.idle_ns = reading.idle_share ? std::optional(count.estimate * *reading.idle_share) : std::nullopt;
  return count;
}

}  // namespace

Result<std::vector<Reading>> read_counters(const EventSet& set, const EventPlan& plan) {
  std::vector<Reading> readings;
  for (size_t index = 0; index < set.events().size(); ++index) {
    const OpenEvent& event = set.events()[index];
    for (const Counter& counter : event.counters) {
      readings.push_back({index, counter.scope, PROF_TRY(set.read(event, counter))});
    }
    if (!event.counters.empty()) continue;
    for (const Scope& scope : plan.events[index].scopes) readings.push_back({index, scope, {}});
  }
  return readings;
}

std::vector<Reading> readings_since(std::vector<Reading> now, std::span<const Reading> earlier) {
  for (size_t i = 0; i < earlier.size(); ++i) {
    CounterValue& value = now[i].value;
    value.value = gain(value.value, earlier[i].value.value);
    value.enabled_ns = gain(value.enabled_ns, earlier[i].value.enabled_ns);
    value.running_ns = gain(value.running_ns, earlier[i].value.running_ns);
  }
  return now;
}

std::vector<Count> scale_readings(std::span<const CountedEvent> events, std::span<const Reading> readings) {
  const CoreTypeTimes core_types(events, readings);
  std::vector<Count> counts;
  counts.reserve(readings.size());
  for (const Reading& reading : readings) {
    const u64 accounted_ns =
        core_types.applies_to(reading) ? core_types.accounted_ns(reading) : reading.value.running_ns;
    counts.push_back(events[reading.event].supported ? scale(reading, accounted_ns) : Count());
  }
  return counts;
}

Count& operator+=(Count& sum, const Count& part) {
  sum.state = std::max(sum.state, part.state);
  sum.raw += part.raw;
  sum.estimate += part.estimate;
  sum.enabled_ns += part.enabled_ns;
  sum.running_ns += part.running_ns;
  sum.covered_ns += part.covered_ns;
  sum.starved_ns += part.starved_ns;
  sum.idle_ns = sum.idle_ns && part.idle_ns ? std::optional(*sum.idle_ns + *part.idle_ns) : std::nullopt;
  return sum;
}

void estimate_starved_parts(Count& sum) {
  if (sum.starved_ns == 0 || sum.starved_ns >= sum.enabled_ns) return;
  const long double factor = static_cast<long double>(sum.enabled_ns) / (sum.enabled_ns - sum.starved_ns);
  sum.estimate *= factor;
  sum.covered_ns = static_cast<u64>(sum.covered_ns * factor);
}

std::optional<Notice> explain_starved_counts(const Period& period) {
  const auto starved = [](const Row& row) { return row.count.starved_ns > row.count.enabled_ns / 10; };
  if (std::ranges::none_of(period.rows, starved)) return std::nullopt;
  return make_notice(NoticeKind::CountsEstimated);
}

}  // namespace prof
