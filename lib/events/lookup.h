// Finds what one typed event stands for on a machine.
#pragma once

#include "events/catalog.h"
#include "events/event_spec.h"
#include "events/grammar.h"

namespace prof {

struct FoundEvent {
  EventSpec spec;         // without modifiers, in its attr or its name
  std::string modifiers;  // as typed
  bool renamed = false;   // by a name= term, so that the name is final
  bool takes_filter = false;
};

// Never empty. A glob, a hybrid CPU and the numbered instances of a PMU each give several.
Result<std::vector<FoundEvent>> look_up_event(const TypedEvent& typed, EventCatalog& catalog);

}  // namespace prof
