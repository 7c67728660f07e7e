// Where whole CPUs cannot be sampled, each of the target's tasks has events of its own, and pays for them at every
// context switch and every start of a thread. This finds out how much that was.
#pragma once

#include "events/event_set.h"

namespace prof {

// What the target did.
struct TaskUsage {
  u64 cpu_ns = 0;
  u64 switches = 0;
  u64 tasks_started = 0;
  u64 events_per_task = 0;
};

// What an event adds to each of those.
struct TaskCosts {
  u64 switch_ns = 0;
  u64 inheritance_ns = 0;
};

// Nothing, unless that was a twentieth of the target's CPU time.
std::vector<Notice> explain_task_costs(const TaskUsage& usage, TaskCosts costs);

class TaskEventCost {
 public:
  // Call it as the run starts. All must outlive it.
  TaskEventCost(const EventSet& events, const Target& target, Kernel& kernel, const Roots& roots);

  // Call it once the events are stopped. If the target may have paid enough to tell of, this times switches
  // and starts of prof's own threads with the same event and without, which takes some 50 ms.
  std::vector<Notice> explain(u64 tasks_started) const;

 private:
  TaskUsage usage() const;

  const Target& target_;
  Kernel& kernel_;
  const Roots& roots_;
  std::optional<Attr> attr_;  // of an event that is sampled by time, in each task
  size_t events_per_task_ = 0;
  TaskUsage at_start_;
};

}  // namespace prof
