#include "symbols/symbol.h"

#include <fmt/core.h>

#include <map>

namespace prof {

ImageNames to_image_names(std::span<const u64> offsets, std::span<const u64> addresses, const Symbols& symbols,
                          std::string_view label) {
  ImageNames names;
  std::map<std::pair<u64, u64>, u32> function_at;
  names.first_frame.reserve(offsets.size() + 1);
  names.first_frame.push_back(0);
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (const auto& symbol = symbols[i]) {
      const u64 start = offsets[i] - (addresses[i] - symbol->start);
      const auto [entry, added] = function_at.try_emplace({start, symbol->size}, names.functions.size());
      if (added) {
        const bool labelled = symbol->name.empty();
        names.functions.push_back({labelled ? fmt::format("{}+{:#x}", label, symbol->start) : std::string(symbol->name),
                                   start, symbol->size, labelled});
      }
      names.frames.push_back({.function = entry->second});
    }
    names.first_frame.push_back(static_cast<u32>(names.frames.size()));
  }
  return names;
}

ImageNames without_names(size_t offset_count, NameProblem problem, std::string source) {
  return {.first_frame = std::vector<u32>(offset_count + 1), .problem = problem, .source = std::move(source)};
}

}  // namespace prof
