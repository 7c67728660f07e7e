// What tells a running process from another with the same pid, and how it sees itself from inside its namespaces.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/types.h"
#include "host/roots.h"

namespace prof {

struct ProcessIdentity {
  u32 own_pid = 0;  // in its own PID namespace
  u32 parent_pid = 0;
  std::vector<u32> users;       // real, effective, saved and file system
  u64 started_ns = 0;           // on CLOCK_BOOTTIME, rounded down to a tick
  bool forked_only = false;     // it has not called exec since its fork
  std::array<u64, 3> layout{};  // where its code starts and ends, and where its stack starts
  i64 monotonic_ahead_ns = 0;   // of the host's clock, in its time namespace
};

// Empty when it is gone.
std::optional<ProcessIdentity> read_process_identity(const Roots& roots, u32 pid);

}  // namespace prof
