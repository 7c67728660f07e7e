// The parts of a recording that --time asks for, in perf's syntax.
#pragma once

#include "perfdata/metadata.h"

namespace prof {

// Only one of the members has anything in it.
struct TimeSelection {
  struct Slice {
    double from_percent = 0;
    double to_percent = 100;  // left out, unless it is 100
  };
  enum class Side : u8 { Before, After };  // of a capture's trigger
  std::vector<TimeRange> ranges;
  std::vector<Slice> slices;
  std::optional<Side> side;
};

// "START,STOP" in seconds, either of which may be left out, and several with spaces between them; or slices of the
// recording with commas between them: "10%/2" (the second tenth), "30%-40%"; or "before" or "after".
Result<TimeSelection> parse_time_selection(std::string_view text);

// `whole` runs from the first sample to the last.
std::vector<TimeRange> ranges_of(std::span<const TimeSelection::Slice> slices, TimeRange whole);

// The trigger's own moment is after it.
TimeRange range_of(TimeSelection::Side side, u64 trigger_ns);

// "12.000000345": a sample's time as --time takes it.
std::string format_timestamp(u64 time_ns);

}  // namespace prof
