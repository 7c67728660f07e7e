// CPython 3.9 to 3.14.
#pragma once

#include "runtimes/runtime.h"

namespace prof::python {

const Runtime& runtime();

}  // namespace prof::python
