// Counts what kept parts of a trace from being decoded, and says what to do about it.
#pragma once

#include "pt/trace_runs.h"
#include "trace/decoded_trace.h"

namespace prof {

class TraceErrors {
 public:
  // Marks that are no error are ignored.
  void add(const TraceMark& mark);
  std::vector<Notice> summarize(const ReadingContext& context, const TraceRuns& runs) const;

 private:
  std::array<u64, kTraceErrorKinds> counts_{};
  std::map<ImageId, u64> missing_;
};

}  // namespace prof
