// How the machine that made a recording relates to this one, which decides whose symbols may be used.
#pragma once

#include "symbols/symbolizer.h"

namespace prof {

// What a recording does not say counts as different.
struct Origin {
  bool same_host = false;
  bool same_kernel = false;         // by build-id, else by release
  bool other_architecture = false;  // known to be
  bool earlier_boot = false;        // known to have ended before this machine last started
  bool this_boot = false;           // known to have ended on this host since then
};

Origin compare_with_this_machine(const RecordedMachine& machine, const Roots& roots);

}  // namespace prof
