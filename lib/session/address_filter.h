// Address filters, from the symbols that the user names to the ranges that the kernel takes.
#pragma once

#include "base/result.h"
#include "base/types.h"
#include "host/roots.h"

namespace prof {

struct FilterRules {
  u64 most_ranges = 0;
  bool of_tasks = true;  // the kernel can place a file's range only in a task's mappings
  bool traces_kernel = false;
};

// `text` is a list of "filter|stop START [/ SIZE|END] [@ FILE]", as Documentation/intel-pt.md describes.
// The result is like "filter 0x1130/0x2b@/bin/prog", with offsets in the file.
Result<std::string> resolve_address_filter(std::string_view text, const FilterRules& rules, const Roots& roots);

}  // namespace prof
