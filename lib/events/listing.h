// The events that a machine offers, for `prof list`.
#pragma once

#include "base/sink.h"
#include "events/catalog.h"
#include "events/kernel.h"

namespace prof {

// A Form is a way to write events that have no name, such as "rNNN". The last two are in programs' files.
enum class EventKind { Hardware, Software, Cache, Tool, Pmu, Tracepoint, Form, Function, StaticProbe };

struct ListedEvent {
  EventKind kind = EventKind::Hardware;
  std::string name;        // as -e takes it
  std::string other_name;  // may be empty, like those below
  std::string encoding;    // the terms that a PMU's alias stands for
  std::string unit;
};

struct EventListing {
  std::vector<ListedEvent> events;  // by kind
  std::vector<Notice> notices;      // what is missing, and why
};

// A filter is a kind (hw, sw, cache, tool, pmu, tracepoint), a glob or a part of a name; an event must pass one, if
// there are any. A generic event is listed only if `kernel` opens it.
Result<EventListing> list_events(std::span<const std::string> filters, EventCatalog& catalog, Kernel& kernel);

void print_listing(const EventListing& listing, Sink& out);
// These two leave out the forms.
void print_listing_json(const EventListing& listing, Sink& out);
void print_listing_names(const EventListing& listing, Sink& out);

}  // namespace prof
