#include "pt/trace_item.h"

namespace prof {

std::string_view describe(TraceError error) {
  constexpr std::string_view kTexts[kTraceErrorKinds] = {
      "overflow: the CPU dropped packets",
      "gap: trace data was lost",
      "wrapped: the snapshot's older data was overwritten",
      "missing code: no file is known to hold what ran",
      "mismatch: the trace does not fit the code",
      "bad packet: the trace is damaged",
      "unknown thread: no record says whose trace this is",
  };
  return kTexts[static_cast<size_t>(error)];
}

}  // namespace prof
