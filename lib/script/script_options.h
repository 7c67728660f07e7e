// What `script` is asked to print, and what that comes to for each event of a recording.
#pragma once

#include <set>

#include "profile/filter.h"
#include "samples/load_options.h"
#include "script/fields.h"
#include "trace/decoded_trace.h"

namespace prof {

enum class TimeOrigin : u8 { Clock, FirstLine, PreviousLine };

struct ScriptOptions {
  LoadOptions load;
  Filter filter;
  FieldChoice fields;
  bool stacks = true;
  u32 max_stack = ~u32{0};
  std::optional<bool> inlines;  // empty: as in perf, only for stacks that are unwound while reading
  bool demangle = true;
  bool full_source_paths = false;
  bool nanoseconds = false;
  TimeOrigin origin = TimeOrigin::Clock;
  u64 to_wall_ns = 0;           // is added to the times that are printed, where files must share a clock
  std::set<u32> shown_records;  // types other than samples
  bool dump = false;
  std::optional<ItraceOptions> itrace;  // empty: no trace is decoded
  size_t event_width = 0;               // the least, for names of events
  size_t binary_width = 0;              // the least, before `callindent`
};

struct EventLayout {
  FieldSet fields;
  bool stack = false;           // its call chain is printed, a frame on each line
  bool inlines = false;         // with the frames of inlined functions
  bool at_calls = false;        // a user caller's address is in its call instruction, as perf's unwinder gives it
  bool names_addr = false;      // `addr` is followed by its symbol and binary
  bool exact_ptwrites = false;  // the trace gives the address of each PTWRITE
  bool operator==(const EventLayout&) const = default;
};

// The events that a decoded trace's branches, samples and PTWRITEs are printed as, in the order of TraceItem::Type.
// One that was not asked for has no name. None without `itrace`.
std::vector<RecordedEvent> synthesized_events(const Recording& recording, const ScriptOptions& options);

// By event, and then by synthesized event.
Result<std::vector<EventLayout>> lay_out_events(const Recording& recording, const ScriptOptions& options);

}  // namespace prof
