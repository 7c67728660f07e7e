// Finds a file's dynamic symbols by name. They survive stripping, and need no section headers.
#pragma once

#include <functional>

#include "elf/dynamic_segment.h"

namespace prof {

class ExportedSymbols {
 public:
  struct Symbol {
    u64 address = 0;  // the file's own
    u64 size = 0;
  };

  // `file` must outlive it. A 32-bit file has none.
  explicit ExportedSymbols(const ElfFile& file);

  // Only of those that the file defines.
  std::optional<Symbol> find(std::string_view name) const;
  void for_each(const std::function<void(std::string_view name, Symbol)>& visit) const;

 private:
  DynamicSymbols table_;
};

}  // namespace prof
