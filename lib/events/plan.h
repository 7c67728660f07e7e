// A plan says every perf_event_open and mmap that a command needs. Making one touches nothing.
#pragma once

#include <variant>

#include "events/event_spec.h"
#include "events/target.h"

namespace prof {

struct OfThread {
  TargetThread thread;
  std::optional<int> cpu;  // none: wherever it runs
  bool operator==(const OfThread&) const = default;
};
// Confined to the event's cgroup, if it has one.
struct OfCpu {
  int cpu = 0;
  bool operator==(const OfCpu&) const = default;
};
using Scope = std::variant<OfThread, OfCpu>;

std::optional<int> cpu_of(const Scope& scope);
std::optional<TargetThread> thread_of(const Scope& scope);

// A family of rings, one for each CPU (or thread), shared by the events that name it.
struct RingPlan {
  size_t data_pages = 0;        // 0 or a power of two
  size_t least_data_pages = 1;  // how far the opener may halve them to fit the locked-memory limit
  // A poll wakes when this share of the ring, as finally sized, is full; 0 wakes it for every record.
  double wake_share = 0.5;
  bool shrinks_quietly = false;  // nobody asked for this size, so its AUX area may shrink too
  size_t aux_pages = 0;
  bool aux_overwrite = false;
};

struct PlannedEvent {
  EventSpec spec;  // with disabled, inherit and enable_on_exec decided, and a count's times in its read_format
  std::vector<Scope> scopes;
};

struct EventPlan {
  std::vector<PlannedEvent> events;
  std::vector<RingPlan> rings;
  // The attached processes, which may start threads while the events are being opened, and the threads planned for.
  std::vector<int> processes;
  std::vector<TargetThread> threads;
  std::vector<Notice> notices;  // the opener passes them on with its own
};

struct PlanOptions {
  std::vector<RingPlan> rings;
  bool delayed = false;  // -D: a launched command's events are enabled later, not by its exec
};

Result<EventPlan> plan_events(std::vector<EventSpec> specs, const Target& target, const PlanOptions& options);

// Measures `threads`, which the plan does not have yet, like those that it has.
void add_threads(EventPlan& plan, std::span<const TargetThread> threads);

}  // namespace prof
