// Follows the cgroups of a measurement through its periods: their throttling and pressure, and their removal.
#pragma once

#include "counting/period.h"

namespace prof {

class CgroupWatch {
 public:
  // Reads nothing from the machine when no event has a cgroup.
  CgroupWatch(std::span<const EventSpec> specs, const Roots& roots);

  void begin_period();
  // Also begins the next. Each cgroup has an entry, which is empty where nothing is known. A cgroup that has been
  // removed adds a notice, once.
  std::vector<CgroupPeriod> end_period(std::vector<Notice>& notices);
  bool any_removed() const;

 private:
  struct Watched {
    Cgroup cgroup;
    CgroupUsageReader reader;
    CgroupUsage last;
    bool removed = false;
  };
  std::vector<Watched> watched_;
};

}  // namespace prof
