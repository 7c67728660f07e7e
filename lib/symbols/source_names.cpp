#include "symbols/source_names.h"

#include <fmt/core.h>

namespace prof {

ImageNames name_source_frames(const Image& image, std::span<const u64> offsets, const SourceFunctions* functions,
                              bool with_lines) {
  constexpr u64 kFunctionSize = u64{1} << SourceAddress::kLineBits;
  const bool gaps = language_of(image) == Language::Gap;
  ImageNames names{.first_frame = {0}, .from_debug_data = true};
  for (const u64 offset : offsets) {
    const SourceAddress place = SourceAddress::from_offset(offset);
    const u64 start = offset - place.line;
    if (names.functions.empty() || names.functions.back().start != start) {
      if (gaps) {
        const std::string_view language = name_of(static_cast<Language>(place.function - 1));
        names.functions.push_back({fmt::format("[{} frames missing]", language), start, kFunctionSize});
      } else if (const SourceFunctionRef found = functions != nullptr ? functions->find(place.function) : nullptr) {
        names.functions.push_back({found->name, start, kFunctionSize});
        names.files.push_back(found->file);
      }
    }
    if (!names.functions.empty() && names.functions.back().start == start) {
      const auto index = static_cast<u32>(names.functions.size() - 1);
      const bool has_line = with_lines && !gaps && place.line != 0;
      names.frames.push_back({index, has_line ? index : 0, has_line ? place.line : 0});
    }
    names.first_frame.push_back(static_cast<u32>(names.frames.size()));
  }
  return names;
}

}  // namespace prof
