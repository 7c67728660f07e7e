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

int id_of(const Scope& scope) {
  const auto* task = std::get_if<OfThread>(&scope);
  return task ? task->thread.tid : std::get<OfCpu>(scope).cpu;
}

}  // namespace

Aggregator::Aggregator(Aggregation by, std::span<const Reading> readings, const Roots& roots) : by_(by) {
  for (const Reading& reading : readings) {
    const auto [entry, is_new] = places_.try_emplace(id_of(reading.scope));
    if (is_new && by != Aggregation::Global) entry->second = find_place(by, reading.scope, roots);
  }
}

Aggregator::Place Aggregator::find_place(Aggregation by, const Scope& scope, const Roots& roots) {
  const int id = id_of(scope);
  if (const auto* task = std::get_if<OfThread>(&scope)) {
    return {{id}, fmt::format("{}-{}", read_task_name(roots, task->thread.pid, id).value_or("unknown"), id)};
  }
  if (by == Aggregation::Cpu) return {{id}, std::to_string(id)};
  const CpuPlace at = cpu_place(roots, id);
  if (by == Aggregation::Socket) return {{at.socket}, fmt::format("S{}", at.socket)};
  if (by == Aggregation::Die) return {{at.socket, at.die}, fmt::format("S{}-D{}", at.socket, at.die)};
  return {{at.socket, at.die, at.core}, fmt::format("S{}-D{}-C{}", at.socket, at.die, at.core)};
}

std::vector<Row> Aggregator::rows(std::span<const CountedEvent> events, std::span<const Reading> readings) const {
  const std::vector<Count> counts = scale_readings(events, readings);
  const std::vector<size_t> owners = row_events(events);
  std::map<std::pair<std::array<int, 3>, size_t>, Row> sums;
  for (size_t i = 0; i < readings.size(); ++i) {
    const Place& place = places_.at(id_of(readings[i].scope));
    const size_t event = owners[readings[i].event];
    Row& row = sums.try_emplace({place.order, event}, Row{.event = event, .place = place.name}).first->second;
    row.count += counts[i];
    if (event == readings[i].event) ++row.cpus;
  }

  std::vector<Row> rows;
  rows.reserve(sums.size());
  for (auto& entry : sums) {
    estimate_starved_parts(entry.second.count);
    rows.push_back(std::move(entry.second));
  }
  if (groups_cpus(by_)) return rows;
  std::stable_sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) {
    if (a.event != b.event) return a.event < b.event;
    return by_ == Aggregation::Thread && a.count.estimate > b.count.estimate;
  });
  return rows;
}

}  // namespace prof
