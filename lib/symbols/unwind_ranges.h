// The extents of functions according to .eh_frame, which stripping leaves in place.
#pragma once

#include <functional>

#include "elf/elf_file.h"
#include "symbols/symbol.h"

namespace prof {

// Until `visit` returns false.
void visit_unwind_ranges(const ElfFile& file, const std::function<bool(u64 start, u64 size)>& visit);

// Fills those of `symbols` that are still empty, with an extent and no name. `addresses` are in any order.
void look_up_unwind_ranges(const ElfFile& file, std::span<const u64> addresses, Symbols& symbols);

}  // namespace prof
