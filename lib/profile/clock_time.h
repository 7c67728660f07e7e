// Times on the wall clock, as people type them after --since and --until and as prof shows them. Local time is TZ's.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace prof {

// In Unix nanoseconds. Either end may be open.
struct ClockRange {
  static constexpr u64 kNoEnd = ~u64{0};
  u64 since_ns = 0;
  u64 until_ns = kNoEnd;  // left out

  bool contains(u64 unix_ns) const { return unix_ns >= since_ns && unix_ns < until_ns; }
  bool operator==(const ClockRange&) const = default;
};

// An empty text leaves that end open. A time with no date is the latest such moment that is not in the future, or
// follows the date of the other end. `data` is what the input covers: with it, "03:15" is that of an old recording.
// Whether the texts are well formed does not depend on `data`.
Result<ClockRange> parse_clock_range(std::string_view since, std::string_view until, u64 now_ns,
                                     std::optional<ClockRange> data = std::nullopt);

// "90s", "1h30m", "2 hours", "a day".
std::optional<u64> parse_clock_length(std::string_view typed);

// "2026-12-31 03:15:00 UTC", or "2026-12-31 04:15:00.250 CET (+01:00)". --since takes both.
std::string format_clock_time(u64 unix_ns);
// "2026-12-31 03:15:00 to 03:20:00 UTC". An open end is "the start" or "the end".
std::string format_clock_range(ClockRange range);
// "250 ms", "45 s", "5 min 30 s", "2 d 3 h": the two largest units.
std::string format_clock_length(u64 ns);

}  // namespace prof
