#include "process/image.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/cursor.h"
#include "base/text.h"

namespace prof {

std::string module_name(const Image& image) {
  std::string_view name = base_name(image.path);
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  std::string spelled(name.substr(0, name.rfind(".ko")));
  std::replace(spelled.begin(), spelled.end(), '-', '_');
  return spelled;
}

// The path is part of the identity that recordings store.
Image image_of_language(Language language) {
  constexpr const char* kPaths[kLanguageSlots] = {"[python]",     "[java]",       "[javascript]", "[language 3]",
                                                  "[language 4]", "[language 5]", "[timed]",      "[missing frames]"};
  return {.kind = Image::Kind::Source, .path = kPaths[static_cast<size_t>(language)]};
}

std::optional<Language> language_of(const Image& image) {
  for (size_t slot = 0; image.kind == Image::Kind::Source && slot < kLanguageSlots; ++slot) {
    if (image.path == image_of_language(static_cast<Language>(slot)).path) return static_cast<Language>(slot);
  }
  return std::nullopt;
}

std::string identity_of(const Image& image) {
  Buffer identity;
  identity.reserve(image.path.size() + 96);
  Encoder out(identity);
  out.varint(static_cast<u64>(image.kind));
  out.text(image.path);
  out.text(as_text(image.build_id));
  for (const u64 number : {image.device, image.inode, image.content_hash, u64{image.pid}}) out.varint(number);
  return std::string(as_text(identity));
}

std::string short_name(const Image& image) {
  switch (image.kind) {
    case Image::Kind::Unmapped:
      return image.path.empty() ? "[unknown]" : image.path;
    case Image::Kind::Anonymous:
      return image.pid == 0 ? std::string(base_name(image.path)) : fmt::format("[JIT] tid {}", image.pid);
    case Image::Kind::Module:
      return image.path.starts_with('[') ? image.path : fmt::format("[{}]", module_name(image));
    case Image::Kind::File:
      return std::string(base_name(image.path));
    default:
      return image.path;
  }
}

}  // namespace prof
