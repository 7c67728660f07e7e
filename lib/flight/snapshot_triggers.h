// `prof record -e intel_pt// --trigger`: each firing takes a snapshot of the trace.
#pragma once

#include "flight/flight_options.h"
#include "recorder/recorder.h"

namespace prof {

// Of `flight`, the triggers, the cooldown and the most captures apply. All the snapshots go into the one recording.
Result<RecordOutcome> record_triggered_snapshots(RecordOptions options, const FlightOptions& flight, Kernel& kernel,
                                                 const Roots& roots, RecordListener& listener);

}  // namespace prof
