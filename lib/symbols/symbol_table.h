// One symbol table of an ELF file. A lookup is a single pass over it, for all the addresses at once.
#pragma once

#include "elf/elf_file.h"
#include "symbols/symbol.h"

namespace prof {

class SymbolTable {
 public:
  // Empty if `section` is null or cannot be read. `file` must outlive the table.
  SymbolTable(const ElfFile& file, const ElfFile::Section* section);
  // Its .dynsym, even without section headers.
  static SymbolTable dynamic(const ElfFile& file);

  bool empty() const { return count_ == 0; }
  std::string_view name_at(size_t index) const;
  std::optional<u64> address_of(std::string_view name) const;

  // Fills those of `symbols` that are still empty. `addresses` are in any order. The innermost symbol that covers an
  // address names it; failing that, one without a size reaches as far as its code is known to go.
  void look_up(std::span<const u64> addresses, Symbols& symbols) const;

 private:
  void adopt(Bytes entries, Bytes names);
  GElf_Sym entry(size_t index) const;
  std::optional<GElf_Sym> placed_entry(size_t index) const;
  const GElf_Shdr* code_section_of(const GElf_Sym& symbol) const;
  bool is_better_alias(const GElf_Sym& a, const GElf_Sym& b) const;

  const ElfFile& file_;
  Bytes entries_;
  size_t count_ = 0;
  StringTable names_;
  bool lists_local_symbols_ = false;
};

}  // namespace prof
