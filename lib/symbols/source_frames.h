// Inlined functions and source lines, from DWARF.
#pragma once

#include "symbols/elf_names.h"

namespace prof {

// `names` has at most one frame for each of `addresses`, which are the file's own and in any order. Those that have
// one gain what `query` asks for. `file` has the binary's DWARF, if any. Where that is incomplete, malformed or past
// the limits, `names.problem` says so.
void add_source_frames(const NamedElf& binary, const NamedElf& file, std::span<const u64> addresses,
                       const ElfQuery& query, ImageNames& names);

}  // namespace prof
