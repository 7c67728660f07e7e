// Which of the machine's cgroups are inside those that were asked for. It goes by name, so a cgroup that is removed
// and made again, as at a service's restart, is still the target.
#pragma once

#include <absl/container/node_hash_map.h>

#include "host/removed_cgroups.h"
#include "records/sideband.h"

namespace prof {

class TargetCgroups {
 public:
  struct Known {
    std::string path;
    std::vector<size_t> inside;  // the targets that it is, or is below
    bool described = false;      // the recording has its name
  };

  // `paths` are from the hierarchy's root.
  TargetCgroups(std::vector<std::string> paths, const Roots& roots);

  // Reads the hierarchy, and gives the cgroups that are inside.
  std::vector<Cgroup> look();
  // Of a new cgroup. False while it is not known where that is.
  bool learn(const CgroupRecord& record);
  // Null until `resolve` or the two above have met the id.
  const Known* find(u64 id) const;
  Known& resolve(u64 id);
  const absl::node_hash_map<u64, Known>& all() const { return known_; }
  // Gives the ids that were forgotten. The times are as for RemovedCgroups.
  std::vector<u64> forget_removed(u64 before_ns, u64 now_ns);

  // Whether procfs puts the process inside. Empty if it has gone.
  std::optional<bool> holds(u32 pid) const;
  // Those in the cgroups, ascending.
  std::vector<int> processes_in(std::span<const Cgroup> cgroups) const;

 private:
  void place_new_cgroups();
  std::vector<size_t> targets_over(std::string_view path) const;

  const std::vector<std::string> paths_;
  const Roots roots_;
  // The kernel's records have paths from the true root. In a cgroup namespace, the first new cgroup that is also found
  // in the hierarchy shows where ours is. Until then their paths wait.
  std::optional<std::string> our_root_;
  absl::node_hash_map<u64, std::string> unplaced_;
  absl::node_hash_map<u64, Known> known_;
  RemovedCgroups removed_;
};

}  // namespace prof
