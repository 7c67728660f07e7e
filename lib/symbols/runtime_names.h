// Names, lines and inlined functions from the tables that a language's runtime keeps in an ELF file. They come before
// symbols and DWARF, so that a program reads the same whether or not it is stripped.
#pragma once

#include <map>

#include "runtimes/runtime.h"
#include "symbols/elf_names.h"
#include "symbols/symbol.h"

namespace prof {

// Call the methods in this order. They do nothing for a file with no such tables.
class RuntimeNames {
 public:
  explicit RuntimeNames(const ElfFile& file) : tables_(open_runtime_file(file)) {}

  // Fills those of `symbols` that are still empty, with names that last as long as this does.
  void look_up(std::span<const u64> addresses, Symbols& symbols);
  bool has_all() const { return has_all_; }
  // Replaces the addresses that it has named, so that DWARF is not searched for them.
  void withhold(std::span<u64> addresses, u64 replacement) const;
  // `names` is for the same addresses, or the first of them, and has one frame for each that this has named.
  void add_frames(const ElfQuery& query, ImageNames& names);

 private:
  std::unique_ptr<RuntimeFile> tables_;
  std::map<u64, RuntimeFunction> functions_;  // by start
  std::map<size_t, u64> named_;               // addresses by index
  bool has_all_ = false;
};

}  // namespace prof
