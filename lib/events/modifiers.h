// The letters after an event or a group: cycles:up, {a,b}:S.
#pragma once

#include "events/event_spec.h"

namespace prof {

bool are_modifiers(std::string_view letters);
// `letters` are all of the event's: its own, then its group's. `spec.in_group` must be decided.
Status apply_modifiers(std::string_view letters, EventSpec& spec);

}  // namespace prof
