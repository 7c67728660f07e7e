// Keeps a set's cgroup events on their names while cgroups are removed and made again, as when a service restarts.
//
// The kernel ties an event to one cgroup, and the event of a removed one counts nothing ever again.
#pragma once

#include <map>
#include <set>

#include "events/event_set.h"

namespace prof {

class CgroupFollower {
 public:
  // Before the first `follow`: one that has no events of its own, as it is picked by name from those of whole CPUs.
  void add(const Cgroup& cgroup) { cgroups_.try_emplace(cgroup.directory, Followed{cgroup, true}); }
  // Acts on what has changed since the last call, and says what the measurement lacks. It costs two system calls for
  // each cgroup. Call it once at the start, whenever heard_of_change() says so, and now and then in case that fails.
  std::vector<Notice> follow(EventSet& events);

  // To poll for POLLIN; -1 without cgroups, and when the user has no inotify instance left.
  int fd() const { return changes_.get(); }
  // Empties the descriptor. True if a followed cgroup may have come or gone.
  bool heard_of_change();

 private:
  struct Followed {
    Cgroup cgroup;
    bool never_missed = false;
    bool told_of_removal = false;
    bool told_of_failure = false;
  };

  void begin(const EventSet& events);
  void watch_ancestors(const Cgroup& cgroup);
  std::optional<Notice> follow_cgroup(EventSet& events, Followed& followed);

  bool begun_ = false;
  std::map<std::string, Followed> cgroups_;  // by directory
  Fd changes_;
  std::map<std::string, int> watches_;        // by directory
  std::set<std::string, std::less<>> names_;  // every component of their paths
};

}  // namespace prof
