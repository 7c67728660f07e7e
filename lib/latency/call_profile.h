// Reads a recording of timed calls into a Profile. Its first event has each call's duration under its stack. If the
// recording has wall time too, the events that follow have the part of that which was inside the calls.
#pragma once

#include "samples/scan.h"

namespace prof {

bool records_timed_calls(const Recording& recording);

struct RecordedCall {
  u64 start_ns = 0;
  u64 duration_ns = 0;
  u32 pid = 0;
  u32 tid = 0;
  u32 span = 0;
  u16 error = 0;
  bool shared_thread = false;
};

// Those that ended within the chosen times and CPUs, by thread and start.
Result<std::vector<RecordedCall>> read_calls(const Recording& recording, const LoadOptions& options);

Result<Profile> load_call_profile(Scan& scan);

// Says how many of them the wall time leaves out, if any.
std::optional<Notice> explain_shared_threads(std::span<const RecordedCall> calls);

}  // namespace prof
