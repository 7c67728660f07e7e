// Says when to look again at the machine's CPUs and modules.
#pragma once

#include "base/fd.h"

namespace prof {

// The kernel's uevents make it prompt. They do not reach every container, and a suspend sends none, so a look is
// also due every second.
class MachineWatch {
 public:
  MachineWatch();

  // To poll for POLLIN; -1 without uevents.
  int fd() const { return uevents_.get(); }
  // On the monotonic clock.
  u64 next_look_ns() const { return next_look_ns_; }
  // True once for each look. `readable` is what the poll said.
  bool look_is_due(bool readable);

 private:
  Fd uevents_;
  u64 next_look_ns_;
};

}  // namespace prof
