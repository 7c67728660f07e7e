#include "symbols/source_names.h"

#include <fmt/core.h>

#include "base/cursor.h"

namespace prof {
namespace {

std::string pack_source_name(std::string_view name, std::string_view file, u32 first_line) {
  Buffer packed;
  Encoder out(packed);
  out.text(name);
  out.text(file);
  out.varint(first_line);
  return std::string(as_text(packed));
}

}  // namespace

ImageNames name_source_frames(const Image& image, std::span<const u64> offsets, const SourceFunctions* functions) {
  constexpr u64 kFunctionSize = u64{1} << SourceAddress::kLineBits;
  const bool gaps = language_of(image) == Language::Gap;
  ImageNames names{.first_frame = {0}, .from_debug_data = true};
  for (const u64 offset : offsets) {
    const SourceAddress place = SourceAddress::from_offset(offset);
    const u64 start = offset - place.line;
    if (names.functions.empty() || names.functions.back().start != start) {
      if (gaps) {
        const std::string name = fmt::format("[{} frames missing]", name_of(static_cast<Language>(place.function - 1)));
        names.functions.push_back({pack_source_name(name, {}, 0), start, kFunctionSize});
      } else if (const SourceFunctionRef found = functions != nullptr ? functions->find(place.function) : nullptr) {
        names.functions.push_back(
            {pack_source_name(found->name, found->file, found->first_line), start, kFunctionSize});
      }
    }
    if (!names.functions.empty() && names.functions.back().start == start)
      names.frames.push_back({static_cast<u32>(names.functions.size() - 1)});
    names.first_frame.push_back(static_cast<u32>(names.frames.size()));
  }
  return names;
}

SourceFunction unpack_source_name(std::string_view packed) {
  Cursor in(Bytes(reinterpret_cast<const u8*>(packed.data()), packed.size()));
  SourceFunction source{{}, std::string(in.text()), std::string(in.text()), static_cast<u32>(in.varint())};
  if (in.overran()) source = {.name = std::string(packed)};
  if (source.name.empty()) source.name = "[no name]";
  return source;
}

}  // namespace prof
