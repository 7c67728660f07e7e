// Which event is measured in which cgroup.
#pragma once

#include "events/event_spec.h"

namespace prof {

struct CgroupRequest {
  std::vector<std::string> paired;    // -G, in order; an empty name means no filter
  std::vector<std::string> for_each;  // --for-each-cgroup: names or regular expressions

  bool empty() const { return paired.empty() && for_each.empty(); }
};

struct PairedEvents {
  std::vector<EventSpec> specs;
  std::vector<Notice> notices;
};

// `events_given` is whether the user chose the events with -e. An empty request reads nothing from the machine.
Result<PairedEvents> pair_with_cgroups(std::vector<EventSpec> specs, bool events_given, const CgroupRequest& request,
                                       const Roots& roots);

}  // namespace prof
