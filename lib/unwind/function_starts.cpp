#include "unwind/function_starts.h"

#include <algorithm>

namespace prof {

FunctionStarts::FunctionStarts(const ElfFile& file) {
  const ElfFile::Section* full = file.section_of_type(SHT_SYMTAB);
  const ElfFile::Section* section = full != nullptr ? full : file.section_of_type(SHT_DYNSYM);
  Elf_Data* table = file.data(section);
  if (table == nullptr) return;
  const StringTable names(file.bytes(file.linked(*section)));
  GElf_Sym symbol;
  for (int index = 0; gelf_getsym(table, index, &symbol) != nullptr; ++index) {
    if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    functions_.push_back({symbol.st_value, symbol.st_size, names.at(symbol.st_name)});
  }
  std::sort(functions_.begin(), functions_.end(), [](const Function& a, const Function& b) {
    return a.start != b.start ? a.start < b.start : a.size < b.size;
  });
  // Assembly often gives no size. The next symbol is the next function only where local ones are listed.
  for (size_t index = 0; full != nullptr && index + 1 < functions_.size(); ++index) {
    Function& function = functions_[index];
    if (function.size == 0) function.size = functions_[index + 1].start - function.start;
  }
}

const FunctionStarts::Function* FunctionStarts::find(u64 address) const {
  const auto next = std::partition_point(functions_.begin(), functions_.end(),
                                         [&](const Function& function) { return function.start <= address; });
  return next != functions_.begin() && address - next[-1].start < next[-1].size ? &next[-1] : nullptr;
}

}  // namespace prof
