// Finds out what timing a call costs on this machine, by timing empty functions of prof's own.
#pragma once

#include <future>
#include <set>

#include "timing/call_timer.h"

namespace prof {

struct MeasuredCosts {
  CallCosts costs;
  std::future<void> removal;  // of the probes, for which the kernel takes a tenth of a second
};
Result<MeasuredCosts> measure_call_costs(const std::set<ProbeStyle>& styles, Kernel& kernel, const Roots& roots);

}  // namespace prof
