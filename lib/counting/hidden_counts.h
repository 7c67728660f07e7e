// Events that happen only inside the kernel. Counted in user space alone they read 0, which would be a lie.
#pragma once

#include "counting/period.h"

namespace prof {

// Gives the context switches rows `context_switches`, if that is known, and makes the other such rows not counted.
void replace_hidden_counts(Period& period, std::optional<u64> context_switches);

// What replace_hidden_counts will do to these events, if anything.
std::optional<Notice> explain_hidden_counts(std::span<const CountedEvent> events, bool context_switches_known);

}  // namespace prof
