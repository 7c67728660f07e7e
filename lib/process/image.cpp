#include "process/image.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/cursor.h"
#include "base/text.h"

namespace prof {
namespace {

// "/lib/modules/6.1/kernel/snd-hda.ko.xz" is "[snd_hda]".
std::string module_name(std::string_view path) {
  if (path.starts_with('[')) return std::string(path);
  const std::string_view file = base_name(path);
  std::string name = fmt::format("[{}]", file.substr(0, file.rfind(".ko")));
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

}  // namespace

std::string identity_of(const Image& image) {
  Buffer identity;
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
      return module_name(image.path);
    case Image::Kind::File:
      return std::string(base_name(image.path));
    default:
      return image.path;
  }
}

}  // namespace prof
