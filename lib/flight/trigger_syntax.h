// Takes the text of a --trigger apart. It knows nothing of any machine.
#pragma once

#include "flight/triggers.h"

namespace prof {

// Tasks were stalled on a resource for `stall_us` within `window_us`.
struct StallThreshold {
  std::string resource;
  bool full = false;  // all that were not idle, and not just some
  u64 stall_us = 0;
  u64 window_us = 0;
  bool operator==(const StallThreshold&) const = default;
};

struct ParsedTrigger {
  enum class Kind { KmemActivity, Oom, Signal, Pressure, Tracepoint };
  Kind kind = Kind::Signal;
  std::string text;  // as written, with any filter that was given apart
  StallThreshold threshold;
  std::string tracepoint;  // "system:name", perhaps a glob
  std::string filter;
};

// A mistake is bad usage.
Result<ParsedTrigger> parse_trigger(const TriggerRequest& request);

// "did you mean ...?" if `word` looks like a slip for a trigger that is not a tracepoint.
std::optional<std::string> suggest_trigger(std::string_view word);

// A filter that both must pass. Either may be empty.
std::string both_filters(std::string_view first, std::string_view second);

}  // namespace prof
