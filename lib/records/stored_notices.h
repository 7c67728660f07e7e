// The recorder's warnings, as recordings hold them.
#pragma once

#include "base/cursor.h"
#include "base/result.h"

namespace prof {

// A report knows these by their text, to say them in its own way.
inline constexpr std::string_view kKernelHiddenNotice = "kernel time is not shown: only user space is measured";
inline constexpr std::string_view kClockFallbackEnding = ", so cpu-clock is sampled instead";

void encode_notices(std::span<const Notice> notices, Encoder& out);
std::vector<Notice> decode_notices(Cursor& in);

}  // namespace prof
