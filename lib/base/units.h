// Durations, sizes and counts as people type and read them.
#pragma once

#include <ctime>
#include <string>

#include "base/result.h"
#include "base/types.h"

namespace prof {

// "1.5", "200ms", "2m": a number with ns, us, ms, s, m or h. A bare number is in units of `bare_unit_ns`.
Result<u64> parse_duration_ns(std::string_view text, u64 bare_unit_ns = kNsPerSecond);
// "4096", "64K", "1MB": binary multiples.
Result<u64> parse_size(std::string_view text);
// A decimal integer from `least` to `most`.
Result<u64> parse_count(std::string_view text, u64 least, u64 most);

std::string format_size(u64 bytes);                      // "1.2 MB", in binary multiples
std::string format_count(u64 count);                     // "1,234,567"
std::string count_of(u64 count, std::string_view noun);  // "1 sample", "1,200 samples"

u64 clock_ns(clockid_t clock);
inline u64 monotonic_ns() { return clock_ns(CLOCK_MONOTONIC); }

}  // namespace prof
