#include "counting/aggregation.h"

#include <algorithm>

#include "host/processes.h"

namespace prof {
namespace {

// An uncore alias opens on each of several like PMUs, whose counts make one row under the first of them.
std::vector<size_t> row_events(std::span<const CountedEvent> events) {
  std::vector<size_t> owners;
  for (size_t i = 0; i < events.size(); ++i) {
    const EventSpec& spec = events[i].spec;
    const EventSpec& before = events[i == 0 ? 0 : i - 1].spec;
    const bool merges = spec.cpu_wide_only && spec.typed_position == before.typed_position &&
                        spec.name == before.name && spec.pmu != before.pmu;
    owners.push_back(merges ? owners.back() : i);
  }
  return owners;
}

}  // namespace

Aggregator::Aggregator(Aggregation by, const Target& target, const Roots& roots) : by_(by) {
  if (by == Aggregation::Global) return;
  if (by == Aggregation::Thread) {
    for (const TargetThread& thread : target.threads) {
      const std::string name = read_task_name(roots, thread.pid, thread.tid).value_or("unknown");
      places_[thread.tid] = {{thread.tid}, fmt::format("{}-{}", name, thread.tid)};
    }
    return;
  }
  for (const int cpu : target.online) {
    if (by == Aggregation::Cpu) {
      places_[cpu] = {{cpu}, std::to_string(cpu)};
      continue;
    }
    const CpuPlace at = cpu_place(roots, cpu);
    Place place{{at.socket}, fmt::format("S{}", at.socket)};
    if (by != Aggregation::Socket) place = {{at.socket, at.die}, fmt::format("{}-D{}", place.name, at.die)};
    if (by == Aggregation::Core) place = {{at.socket, at.die, at.core}, fmt::format("{}-C{}", place.name, at.core)};
    places_[cpu] = std::move(place);
  }
}

const Aggregator::Place& Aggregator::place_of(const Scope& scope) const {
  const auto* task = std::get_if<OfThread>(&scope);
  const auto found = places_.find(task ? task->thread.tid : std::get<OfCpu>(scope).cpu);
  return found == places_.end() ? everywhere_ : found->second;
}

std::vector<Row> Aggregator::rows(std::span<const CountedEvent> events, std::span<const Reading> readings) const {
  const std::vector<Count> counts = scale_readings(events, readings);
  const std::vector<size_t> owners = row_events(events);
  std::map<std::pair<std::array<int, 3>, size_t>, Row> sums;
  for (size_t i = 0; i < readings.size(); ++i) {
    const Place& place = place_of(readings[i].scope);
    const size_t event = owners[readings[i].event];
    Row& row = sums.try_emplace({place.order, event}, Row{.event = event, .place = place.name}).first->second;
    row.count += counts[i];
    if (event == readings[i].event) ++row.cpus;
  }

  std::vector<Row> rows;
  rows.reserve(sums.size());
  for (auto& entry : sums) rows.push_back(std::move(entry.second));
  if (groups_cpus(by_)) return rows;
  std::stable_sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) {
    if (a.event != b.event) return a.event < b.event;
    return by_ == Aggregation::Thread && a.count.estimate > b.count.estimate;
  });
  return rows;
}

}  // namespace prof
