// The recorder's warnings, as recordings hold them.
#pragma once

#include "base/cursor.h"
#include "base/result.h"

namespace prof {

// A report knows these by their text, to say them in its own way.
inline constexpr std::string_view kKernelHiddenNotice = "kernel time is not shown: only user space is measured";
inline constexpr std::string_view kClockFallbackEnding = ", so cpu-clock is sampled instead";
inline constexpr std::string_view kClosedMappingsEnding = " cannot be read, so that code will have no names";
inline constexpr std::string_view kStacklessWaitsNotice =
    "waits are timed but have no stacks or causes, and time in the kernel has no stacks: this user may not sample it";
inline constexpr std::string_view kNoWakeUpsNotice =
    "wake-ups are not recorded, so the wait for a CPU after one counts as part of the wait before it";

void encode_notices(std::span<const Notice> notices, Encoder& out);
std::vector<Notice> decode_notices(Cursor& in);

}  // namespace prof
