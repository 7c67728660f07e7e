// The flags that make `record` a flight recorder.
#pragma once

#include "flight/flight_options.h"
#include "prof/command_line.h"

namespace prof {

struct FlightFlags {
  FlightOptions options;
  std::string needs_trigger;  // a flag that was given, and means nothing without --trigger
};

void declare_flight_flags(CommandLine& line, FlightFlags& flags);

}  // namespace prof
