// The flags that make `record` a flight recorder.
#pragma once

#include "events/syntax.h"
#include "flight/flight_options.h"
#include "prof/command_line.h"

namespace prof {

struct FlightFlags {
  FlightOptions options;
  std::string needs_trigger;           // a flag that was given, and means nothing without --trigger
  std::string needs_history;           // and one that means nothing for snapshots of a trace
  size_t events_before_trigger = 0;    // how many -e came before the latest --trigger
  bool min_free_stands_alone = false;  // the command has a use for it without --trigger
};

// `events` are those of -e, as they are parsed.
void declare_flight_flags(CommandLine& line, FlightFlags& flags, const std::vector<EventRequest>& events);

// Takes a --filter if the nearest -e or --trigger before it is a tracepoint's --trigger.
std::optional<Status> claim_trigger_filter(FlightFlags& flags, const std::vector<EventRequest>& events,
                                           std::string_view filter);

}  // namespace prof
