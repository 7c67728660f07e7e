// The range of clock time that was read, and the parts of it that have no data.
#pragma once

#include <vector>

#include "profile/clock_time.h"

namespace prof {

struct Coverage {
  using Span = ClockRange;
  enum class Cause : u8 { Before, Between, After, Future, Unreadable };
  struct Gap {
    Span span;
    Cause cause = Cause::Between;
    std::string source;  // the folder or recording that lacks it; empty if there is only one
  };

  Span range;          // as asked; an end that was left out is that of the data
  bool whole = false;  // both were left out
  u64 covered_ns = 0;  // of `range`, by at least one source
  size_t files = 0;
  std::vector<Gap> gaps;  // by source, then by time
  u64 ended_ago_ns = 0;   // with --since alone, on folders that no agent is writing: the time since `range`
};

// "Range: ...", and a "No data: ..." line for each of the longest gaps. Names in them are printable.
std::vector<std::string> describe_coverage(const Coverage& coverage);

class JsonWriter;
// The member "range".
void write_coverage(JsonWriter& json, const Coverage& coverage);

}  // namespace prof
