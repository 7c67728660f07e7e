// `prof record --trigger`: samples into memory, and writes the moments around each firing.
#pragma once

#include "capture/supervisor.h"
#include "flight/flight_options.h"

namespace prof {

struct FlightOutcome {
  u64 captures = 0;
  u64 failed_captures = 0;
  int exit_status = 0;  // the command's, or 1 if a capture was lost
};

// `record.output` is the stem of the captures' names.
Result<FlightOutcome> run_flight_recorder(RecordOptions record, const FlightOptions& flight, Kernel& kernel,
                                          const Roots& roots, RecordingListener& listener);

}  // namespace prof
