// The flags that say how to sample.
#pragma once

#include "prof/command_line.h"
#include "session/record_options.h"

namespace prof {

void declare_sampling_flags(CommandLine& line, SamplingOptions& options);

// Parts of those: -F and -c, and the values of --call-graph and -m.
void declare_rate_flags(CommandLine& line, SamplingOptions& options);
Status parse_stack_mode(std::string_view text, SamplingOptions& options);
// A number of pages, or a size with a unit. Either is rounded up to a power of two, as perf does.
Result<size_t> parse_ring_pages(std::string_view text);

}  // namespace prof
