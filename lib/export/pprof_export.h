// pprof for Pyroscope and Parca. The form for files is write_pprof().
#pragma once

#include "export/stack_exports.h"

namespace prof {

// In gzip. Its samples have no labels of threads, as a store would keep a series for each. `names` are those of the
// source's Profile, whose entries may change between calls.
Result<std::string> pprof_for_store(const StackExport& source, const FunctionNames& names, u64 start_unix_ns);

}  // namespace prof
