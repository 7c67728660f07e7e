// Where a thread is waiting, from procfs. Nothing here stops, wakes or traces it.
#pragma once

#include <optional>
#include <vector>

#include "base/types.h"
#include "host/roots.h"

namespace prof {

struct NamedAddress {
  std::string symbol;
  u64 offset = 0;
};

struct ThreadWait {
  bool blocked = false;                    // else on a CPU or waiting for one, and the rest is empty
  std::vector<NamedAddress> kernel_stack;  // innermost first; without CAP_SYS_ADMIN, that frame alone
  u64 user_pc = 0;                         // 0 for a kernel thread, and without the right to trace it
  u64 user_sp = 0;
};

// Empty for a thread that has exited.
std::optional<ThreadWait> read_thread_wait(const Roots& roots, int pid, int tid);

}  // namespace prof
