// `prof record --trigger`: samples into memory, and writes the moments around each firing.
#pragma once

#include <functional>

#include "capture/record_options.h"
#include "flight/flight_options.h"

namespace prof {

struct FlightOutcome {
  u64 captures = 0;
  u64 failed_captures = 0;
  int exit_status = 0;  // the command's, or 1 if a capture was lost
};

struct FlightObserver {
  std::function<void(const Notice&)> status;   // armed, fired, written
  std::function<void(const Notice&)> warning;  // at the start
  std::function<void(const Notice&)> loss;     // a capture that could not be written, or a command that failed
};

// `record.output` is the stem of the captures' names.
Result<FlightOutcome> run_flight_recorder(RecordOptions record, const FlightOptions& flight, Kernel& kernel,
                                          const Roots& roots, const FlightObserver& observer);

}  // namespace prof
