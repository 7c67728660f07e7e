// The flags that say how to sample.
#pragma once

#include "capture/record_options.h"
#include "prof/command_line.h"

namespace prof {

void declare_sampling_flags(CommandLine& line, SamplingOptions& options);

}  // namespace prof
