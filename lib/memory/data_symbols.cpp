#include "memory/data_symbols.h"

#include "symbols/debug_file.h"
#include "symbols/demangle.h"
#include "symbols/symbol_table.h"

namespace prof {
namespace {

u64 data_address_of(const ElfFile& file, u64 offset) {
  u64 zero_filled = ~u64{0};
  for (const GElf_Phdr& segment : file.segments()) {
    const u64 within = offset - segment.p_offset;
    if (segment.p_type != PT_LOAD) continue;
    if (within < segment.p_filesz) return segment.p_vaddr + within;
    if (within < segment.p_memsz) zero_filled = segment.p_vaddr + within;
  }
  return zero_filled;
}

}  // namespace

std::vector<DataSymbol> name_data(const Symbolizer& symbolizer, const Image& image, std::span<const u64> offsets) {
  std::vector<DataSymbol> names(offsets.size());
  const std::optional<NamedElf> binary = symbolizer.open_binary(image);
  if (!binary) return names;
  const ElfFile& file = binary->file;
  std::vector<u64> addresses;
  addresses.reserve(offsets.size());
  for (const u64 offset : offsets) addresses.push_back(data_address_of(file, offset));

  const ElfFile::Section* own_table = file.section_of_type(SHT_SYMTAB);
  const std::optional<NamedElf> debug = own_table ? std::nullopt : symbolizer.open_debug_file(*binary);
  Symbols symbols(offsets.size());
  SymbolTable(file, own_table).look_up(addresses, symbols);
  if (debug) SymbolTable(debug->file, debug->file.section_of_type(SHT_SYMTAB)).look_up(addresses, symbols);
  SymbolTable::dynamic(file).look_up(addresses, symbols);
  for (size_t index = 0; index < offsets.size() && !file.was_rewritten(); ++index) {
    if (const std::optional<Symbol>& symbol = symbols[index])
      names[index] = {demangle(symbol->name), addresses[index] - symbol->start};
  }
  return names;
}

}  // namespace prof
