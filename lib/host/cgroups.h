// The cgroup hierarchy that perf events use, and finding a cgroup in it by the names that people know.
#pragma once

#include <optional>
#include <vector>

#include "base/result.h"
#include "base/types.h"
#include "host/mounts.h"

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
  // Those with a path that begins with a match of a POSIX extended regular expression. None is an error.
  Result<std::vector<Cgroup>> matching(const std::string& pattern) const;

 private:
  CgroupTree(Mount mount, std::vector<Mount> mounts) : mount_(std::move(mount)), mounts_(std::move(mounts)) {}

  std::optional<Cgroup> at_path(std::string_view name) const;
  const std::vector<Cgroup>& listing() const;

  Mount mount_;
  std::vector<Mount> mounts_;                           // of every hierarchy
  mutable std::optional<std::vector<Cgroup>> listing_;  // read once, for all the names that need a search
};

// Those of the hierarchy that perf events use, parents first; none if that is not mounted.
std::vector<Cgroup> list_every_cgroup(const Roots& roots);
// Every cgroup under a mount of any hierarchy, parents first.
std::vector<Cgroup> cgroups_in(const Mount& mount);
// Where the mount would have the cgroup at `path`, if it reaches that far up.
std::optional<std::string> directory_in(const Mount& mount, const std::string& path);

// False once it has been removed, even if another has been made under its name.
bool still_exists(const Cgroup& cgroup);

// Whether the cgroup at `path` is the one at `top` or a descendant of it, so that the events of `top` count it.
bool is_within(std::string_view path, std::string_view top);

}  // namespace prof
