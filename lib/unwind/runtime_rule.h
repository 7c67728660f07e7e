// A runtime's account of a frame, as the rule that the walk follows.
#pragma once

#include "runtimes/runtime.h"
#include "unwind/rule.h"

namespace prof {

UnwindRule rule_of_step(const RuntimeStep& step, const CallingConvention& convention);

}  // namespace prof
