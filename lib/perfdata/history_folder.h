// The folder that `prof agent` keeps: one recording for each interval, whose name says when it starts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace prof {

struct IntervalFile {
  std::string path;
  u64 start_unix_ns = 0;  // rounded down to a millisecond
  std::string run;        // eight lower-case hexadecimal digits, drawn at random for each run of the agent
  u64 sequence = 0;       // counts the intervals of that run
  u64 bytes = 0;
};

// "prof-20261231T031500.123Z-5f3a9c01-17.data"
std::string interval_file_name(u64 start_unix_ns, std::string_view run, u64 sequence);
// Empty unless the last part of `path` is exactly what interval_file_name() makes. It leaves `bytes` 0.
std::optional<IntervalFile> parse_interval_path(std::string_view path);
// The regular files with such names, and links to them, by their start. None is opened.
Result<std::vector<IntervalFile>> list_intervals(const std::string& dir);

// "20261231T031500.123Z", as it stands in the names of intervals and captures.
std::string file_time_stamp(u64 unix_ns);
std::optional<u64> parse_file_time_stamp(std::string_view text);

}  // namespace prof
