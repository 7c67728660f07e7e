// A debug file that stands in for its binary. It has the addresses of the code, but neither its bytes nor its offsets.
#pragma once

#include "elf/elf_file.h"

namespace prof {

bool is_debug_only(const ElfFile& file);

// The address of the byte that was at `offset` in the binary, if that can be told.
std::optional<u64> address_in_absent_binary(const ElfFile& debug, u64 offset);

}  // namespace prof
