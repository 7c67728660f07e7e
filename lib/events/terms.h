// What the terms between an event's slashes mean.
#pragma once

#include "events/catalog.h"
#include "events/event_spec.h"
#include "events/grammar.h"
#include "records/generic_events.h"

namespace prof {

// Applies the terms that any event takes: name, period, freq, config, config1 and config2. Any other is an error.
Status apply_common_terms(std::span<const Term> terms, EventSpec& spec);

// The event that `terms` describe on `pmu`: its aliases and format fields, a generic event's name if it is a core
// PMU, and the common terms. The name is empty unless a term gives one.
Result<EventSpec> make_pmu_event(const Pmu& pmu, std::span<const Term> terms, EventCatalog& catalog);

// Makes `spec` the generic event. One that is for one core type, and has that PMU's type, stays on that PMU.
void set_generic(const GenericEvent& event, EventSpec& spec);

// "did you mean 'x'?" when a candidate is near `name`, and `otherwise` when none is.
std::string suggest(std::string_view name, std::span<const std::string> candidates, std::string_view otherwise);

}  // namespace prof
