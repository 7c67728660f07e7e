// JavaScript's frames in Node, read from outside through what V8 exports for debuggers.
#pragma once

#include "runtimes/runtime.h"

namespace prof::v8 {

const Runtime& runtime();

}  // namespace prof::v8
