// Reads the state of memory when a trigger fires, against a baseline from shortly before.
#pragma once

#include <memory>

#include "host/cgroups.h"
#include "perfdata/episode.h"

namespace prof {

class MemoryWatch {
 public:
  // `cgroups` are those of -G, if any. Changes are measured over about `span_ns`. It takes a first baseline.
  MemoryWatch(Roots roots, std::vector<Cgroup> cgroups, u64 span_ns);
  ~MemoryWatch();

  // When to call update() next, on the monotonic clock.
  u64 next_update_ns() const;
  void update();
  // Replaces the baselines of processes and cgroups, so that the recorder's own start is not taken for growth.
  void start_over();

  MemoryState snapshot();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
