// Go 1.18 and later. All that prof needs is in the table that Go's own tracebacks use, which stripping leaves alone.
#pragma once

#include "runtimes/runtime.h"

namespace prof::go {

const Runtime& runtime();

}  // namespace prof::go
