// The cgroup hierarchy that perf events use, and finding a cgroup in it by the names that people know.
#pragma once

#include <vector>

#include "base/result.h"
#include "base/types.h"
#include "host/roots.h"

namespace prof {

struct Cgroup {
  std::string name;       // what to call it in output: as the user typed it, else `path` without its first slash
  std::string path;       // from the hierarchy's root, as the kernel's CGROUP records have it: "/system.slice/db"
  std::string directory;  // where it is mounted
  u64 id = 0;             // as PERF_SAMPLE_CGROUP has it
  bool operator==(const Cgroup&) const = default;
};

class CgroupTree {
 public:
  // The v1 mount with the perf_event controller if there is one, else the cgroup2 mount.
  static Result<CgroupTree> find(const Roots& roots);

  // `name` is relative, a full path, a systemd unit or a container id's prefix. A missing or ambiguous one is an
  // error that lists candidates.
  Result<Cgroup> resolve(std::string_view name) const;
  // Every cgroup, parents first.
  std::vector<Cgroup> all() const;
};

// False once it has been removed, even if another has been made under its name.
bool still_exists(const Cgroup& cgroup);

}  // namespace prof
