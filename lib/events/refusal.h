// Turns the kernel's bare errno into a cause and a remedy.
#pragma once

#include "events/event_set.h"

namespace prof {

// "cannot count cycles on CPU 3"
std::string describe_failure(const EventSpec& spec, const Scope& scope);

Failure explain_refusal(const OpenEvent& event, const Scope& scope, int errno_value, const Roots& roots);
Failure explain_bad_filter(const EventSpec& spec, int errno_value);

// What the user must know about the events that were narrowed to user space.
std::vector<Notice> explain_narrowing(std::span<const OpenEvent> events, const Roots& roots);

}  // namespace prof
