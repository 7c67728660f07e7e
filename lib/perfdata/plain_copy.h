// A recording again, without compression, for readers that have no zstd.
#pragma once

#include "perfdata/output_file.h"
#include "perfdata/recording.h"

namespace prof {

// Every record, trace and attachment that could be read is copied.
Status write_plain_copy(const Recording& recording, const OutputFile& output);

}  // namespace prof
