// `prof record --trigger`: samples into memory, and writes the moments around each firing.
#pragma once

#include "capture/supervisor.h"
#include "flight/capture_files.h"
#include "flight/trigger_watch.h"

namespace prof {

struct FlightOutcome {
  u64 captures = 0;
  u64 failed_captures = 0;
  int exit_status = 0;  // the command's, or 1 if a capture was lost
};

// Sets the options of a recorder that is left running, and takes `frequency` samples a second unless told otherwise.
Status plan_to_be_left_running(RecordOptions& record, u64 frequency);

// What outlives the sink. The arguments must outlive it, and it the supervisor.
class FlightRecorder {
 public:
  enum class Role {
    Alone,
    Guest  // of another sink, whose run it does not end when it can write no more captures
  };

  // Call it before the supervisor is made.
  static Result<std::unique_ptr<FlightRecorder>> open(Session& session, const RecordOptions& record,
                                                      const FlightOptions& flight, const Roots& roots,
                                                      RecordingListener& listener);

  // Once. It also locks prof into memory.
  Result<std::unique_ptr<RecordingSink>> make_sink(Supervisor& supervisor, Role role);
  // After the run. It waits a while for the commands of --on-capture.
  FlightOutcome conclude();

 private:
  class HistorySink;
  FlightRecorder(TriggerWatch triggers, const RecordOptions& record, const FlightOptions& flight, const Roots& roots,
                 RecordingListener& listener)
      : triggers_(std::move(triggers)), record_(record), flight_(flight), roots_(roots), listener_(listener) {}

  TriggerWatch triggers_;
  const RecordOptions& record_;
  const FlightOptions& flight_;
  const Roots& roots_;
  RecordingListener& listener_;
  CaptureFiles files_{record_.output, flight_};
  FlightOutcome outcome_;
};

// `record.output` is the stem of the captures' names.
Result<FlightOutcome> run_flight_recorder(RecordOptions record, const FlightOptions& flight, Kernel& kernel,
                                          const Roots& roots, RecordingListener& listener);

}  // namespace prof
