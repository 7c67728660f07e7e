// The descriptors and locked memory that a plan needs, and the limits on them.
#pragma once

#include <tuple>

#include "events/plan.h"

namespace prof {

// Kept free while events are opened, for the files that a command opens afterwards.
inline constexpr size_t kSpareDescriptors = 16;

// Raises this process's limits as far as the plan needs and permissions allow.
void raise_limits(const EventPlan& plan, const Roots& roots);
// Call these once the plan's descriptors and rings have been released.
Failure explain_descriptor_shortage(const EventPlan& plan, const Roots& roots);
Failure explain_memory_shortage(const EventPlan& plan, int errno_value);

// Refuses rings that would starve the machine: their memory cannot be reclaimed.
Status check_ring_memory(const EventPlan& plan);
// Halves the largest family that may still shrink, or the last of equals. False when none may.
bool halve_largest_ring(std::span<RingPlan> rings);
// `errno_value` is the one that made `asked` shrink to `final`. None while rings of a default size are still ample.
std::optional<Notice> explain_shrinking(const EventPlan& asked, const EventPlan& final, int errno_value);

// Counters with the same key write to the same ring.
using RingKey = std::tuple<size_t, int, int>;  // family, then CPU or thread; the other is -1
RingKey ring_key(size_t family, const Scope& scope);

}  // namespace prof
