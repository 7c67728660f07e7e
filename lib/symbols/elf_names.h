// Names offsets in an ELF file that is known to be the one that ran.
#pragma once

#include "symbols/debug_file.h"
#include "symbols/image_names.h"

namespace prof {

// From its PLT, its .symtab, its separate debug file and its .dynsym, each asked only for what is still unnamed.
ImageNames name_in_elf(const NamedElf& binary, std::span<const u64> offsets, const std::string& debug_directory);

}  // namespace prof
