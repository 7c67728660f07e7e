// Keeps a set's events going while CPUs go offline and come back.
//
// The kernel drops a CPU's own events, those of cgroups included, when it goes offline, and does not restore them.
// A task's events stay, even those that are bound to that CPU.
#pragma once

#include <map>

#include "events/event_set.h"

namespace prof {

class CpuFollower {
 public:
  // Make it before the events are opened, so that no change falls in between.
  explicit CpuFollower(Roots roots);

  // Acts on what has changed since the last call, however briefly, and says what the measurement lacks.
  // It costs one stat(2) for each CPU.
  std::vector<Notice> follow(EventSet& events);

 private:
  struct Followed {
    u64 stint = 0;       // see online_stint; 0 while it is offline
    u64 settled_ns = 0;  // until then, none of its work was missed
    bool known = false;  // it was online at the start, or has been named as not measured
    bool told_of_failure = false;
  };

  std::optional<Notice> follow_cpu(EventSet& events, int cpu, u64 stint, Followed& followed) const;

  Roots roots_;
  u64 looked_ns_;
  std::map<int, Followed> cpus_;
};

}  // namespace prof
