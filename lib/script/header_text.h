// The "# ========" block of `prof script --header`, in perf's words, since tools parse it.
#pragma once

#include "base/sink.h"
#include "perfdata/recording.h"

namespace prof {

// From the opening rule to the "#" line that follows the closing one.
void write_perf_header(Sink& out, const Recording& recording);

}  // namespace prof
