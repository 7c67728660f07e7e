// CPython 3.9 and later.
#pragma once

#include "runtimes/runtime.h"

namespace prof::python {

const Runtime& runtime();

}  // namespace prof::python
