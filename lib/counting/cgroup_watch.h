// Follows the cgroups of a measurement through its periods: their throttling and pressure, and their removal.
#pragma once

#include "counting/period.h"
#include "events/event_set.h"

namespace prof {

class CgroupWatch {
 public:
  // Reads nothing from the machine when no event has a cgroup.
  CgroupWatch(std::span<const EventSpec> specs, const Roots& roots);

  void begin_period();
  // Also begins the next. Each cgroup has an entry, which is empty where nothing is known. `events` were opened from
  // the specs.
  std::vector<CgroupPeriod> end_period(const EventSet& events);

 private:
  struct Watched {
    size_t event = 0;  // the first that is in the cgroup
    CgroupUsageReader reader;
    CgroupUsage last;
  };
  std::vector<Watched> watched_;
};

}  // namespace prof
