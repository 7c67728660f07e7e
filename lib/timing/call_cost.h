// Finds out what timing a call costs on this machine, by timing empty functions of prof's own.
#pragma once

#include <set>

#include "timing/call_timer.h"

namespace prof {

Result<CallCosts> measure_call_costs(const std::set<ProbeStyle>& styles, Kernel& kernel, const Roots& roots);

}  // namespace prof
