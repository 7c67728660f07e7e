// The dynamic symbols of a file that has no section headers, found as the loader finds them.
#pragma once

#include "elf/elf_file.h"

namespace prof {

struct DynamicSymbols {
  Bytes entries;
  Bytes names;
};

// Empty unless the file is in this machine's byte order.
DynamicSymbols find_dynamic_symbols(const ElfFile& file);

}  // namespace prof
