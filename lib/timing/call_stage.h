// The stage that makes a call's sample say the same to every reader: its period is the call's duration, and its
// innermost frame is what was timed.
#pragma once

#include "pipeline/tracker.h"
#include "timing/busy_threads.h"
#include "timing/spans.h"

namespace prof {

// Several lanes may use it at once.
class CallStages {
 public:
  // The references must outlive the stages. With `busy`, the stacks of wall time in fast calls are dropped.
  CallStages(const Metadata& metadata, Tracker& tracker, std::span<const SpanName> spans, const BusyThreads* busy);

  // For samples that have been unwound.
  std::unique_ptr<RecordConsumer> make_stage(std::unique_ptr<RecordConsumer> next);

 private:
  class Stage;

  const EventTable events_;
  Tracker& tracker_;
  std::vector<SourceFunctionRef> spans_;  // null for a function
  const BusyThreads* const busy_;
};

}  // namespace prof
