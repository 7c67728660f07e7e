// perf's event syntax.
#pragma once

#include <span>
#include <vector>

#include "events/catalog.h"
#include "events/event_spec.h"

namespace prof {

// One -e, with the --filter that follows it.
struct EventRequest {
  std::string text;
  std::string filter;
};

inline constexpr size_t kEventLimit = 8192;  // after expansion

// Globs, and generic events on a hybrid CPU, are expanded. An unknown name is bad usage, and gets the nearest one.
Result<std::vector<EventSpec>> parse_events(std::span<const EventRequest> requests, EventCatalog& catalog);

}  // namespace prof
