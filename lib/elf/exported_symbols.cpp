#include "elf/exported_symbols.h"

#include <cstring>

#include "base/cursor.h"

namespace prof {

ExportedSymbols::ExportedSymbols(const ElfFile& file) {
  if (!file.is_wide() || !file.is_native_order()) return;
  const ElfFile::Section* section = file.section_of_type(SHT_DYNSYM);
  table_ = section != nullptr ? DynamicSymbols{file.bytes(section), file.bytes(file.linked(*section))}
                              : find_dynamic_symbols(file);
}

std::optional<ExportedSymbols::Symbol> ExportedSymbols::find(std::string_view name) const {
  std::optional<Symbol> found;
  // Nearly every file lacks the name, and this tells much sooner.
  if (table_.names.empty() || ::memmem(table_.names.data(), table_.names.size(), name.data(), name.size()) == nullptr)
    return found;
  for_each([&](std::string_view other, Symbol symbol) {
    if (other == name) found = symbol;
  });
  return found;
}

void ExportedSymbols::for_each(const std::function<void(std::string_view, Symbol)>& visit) const {
  const StringTable names(table_.names);
  for (size_t at = 0; at + sizeof(Elf64_Sym) <= table_.entries.size(); at += sizeof(Elf64_Sym)) {
    const auto entry = load<Elf64_Sym>(table_.entries.data() + at);
    if (entry.st_shndx != SHN_UNDEF) visit(names.at(entry.st_name), {entry.st_value, entry.st_size});
  }
}

}  // namespace prof
