// The file systems that are mounted, as this process sees them.
#pragma once

#include <string_view>
#include <vector>

#include "base/result.h"
#include "host/roots.h"

namespace prof {

struct Mount {
  std::string root;       // the directory of the file system that is mounted; "/" for all of it
  std::string directory;  // where
  std::string type;       // "cgroup2", "tracefs"
  std::string options;    // the file system's own, between commas: "rw,cpu,cpuacct"

  bool has_option(std::string_view option) const;
};

// In the order they were mounted. A mount that a later one on the same directory hides is left out.
std::vector<Mount> parse_mounts(std::string_view mountinfo);
Result<std::vector<Mount>> read_mounts(const Roots& roots);

}  // namespace prof
