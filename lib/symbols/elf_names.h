// Names offsets in an ELF file that is known to be the one that ran.
#pragma once

#include <functional>

#include "symbols/debug_file.h"
#include "symbols/image_names.h"

namespace prof {

using FileFinder = std::function<std::optional<NamedElf>(const NamedElf&)>;

struct ElfQuery {
  std::string label;  // what stripped functions are named after: "libfoo.so"
  bool inlines = false;
  bool lines = false;
  // Each is called at most once, and only when its file is needed. Either may be unset.
  FileFinder debug_file;  // given the binary
  FileFinder alt_file;    // given the file with the DWARF: the dwz file that its .gnu_debugaltlink names
};

// From its PLT, a runtime's tables, its .symtab, its separate debug file and its .dynsym, each asked only for what is
// still unnamed. The rest is labelled by its unwind ranges. Inlined functions and lines come from its DWARF, or else
// its debug file's.
ImageNames name_in_elf(const NamedElf& binary, std::span<const u64> offsets, const ElfQuery& query);

}  // namespace prof
