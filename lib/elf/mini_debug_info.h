// MiniDebugInfo: the symbols that are not in .dynsym, as an xz-compressed ELF file in a binary's .gnu_debugdata.
#pragma once

#include "elf/elf_file.h"

namespace prof {

// Empty if there is none, it is malformed, or it would expand to more than 128 MiB.
std::optional<ElfFile> read_mini_debug_info(const ElfFile& binary);

}  // namespace prof
