// The names of the kernel's generic events.
#pragma once

#include <string>

#include "records/abi.h"

namespace prof {

// For a recording that does not name its events: "cycles:u", "raw 0x3c".
std::string describe_event(const Attr& attr);

}  // namespace prof
