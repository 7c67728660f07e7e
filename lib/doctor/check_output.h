// What the checks found, as text or JSON.
#pragma once

#include <span>

#include "base/sink.h"
#include "doctor/checks.h"
#include "host/machine.h"

namespace prof {

void print_checks(const Machine& machine, std::span<const CheckResult> results, Sink& out);
void print_checks_json(const Machine& machine, std::span<const CheckResult> results, Sink& out);

}  // namespace prof
