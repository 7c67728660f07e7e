// The cgroup in which perf events see a process.
#pragma once

#include <optional>

#include "host/mounts.h"

namespace prof {

struct PerfCgroup {
  std::string path;
  bool unified = true;  // it is one of cgroup2
};

// Empty if the process has gone.
std::optional<PerfCgroup> read_perf_cgroup(const Roots& roots, std::string_view process);

}  // namespace prof
