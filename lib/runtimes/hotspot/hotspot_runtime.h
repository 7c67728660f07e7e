// The HotSpot VM of JDK 11 to 21 and 25, on x86-64.
#pragma once

#include "runtimes/runtime.h"

namespace prof::hotspot {

const Runtime& runtime();

}  // namespace prof::hotspot
