// What a lookup in any kind of symbol table yields.
#pragma once

#include <optional>

#include "symbols/image_names.h"

namespace prof {

struct Symbol {
  std::string_view name;  // lives as long as its table; empty when only the extent is known
  u64 start = 0;          // in the table's own addresses
  u64 size = 0;
};

// For each of a list of addresses, the symbol that covers it.
using Symbols = std::vector<std::optional<Symbol>>;

// symbols[i] was looked up at addresses[i], which is what the table calls the image's offsets[i]. A symbol
// without a name is called after `label` and its address.
ImageNames to_image_names(std::span<const u64> offsets, std::span<const u64> addresses, const Symbols& symbols,
                          std::string_view label = {});
ImageNames without_names(size_t offset_count, NameProblem problem, std::string source);

}  // namespace prof
