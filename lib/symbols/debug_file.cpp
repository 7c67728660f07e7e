#include "symbols/debug_file.h"

#include <zlib.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "symbols/build_id.h"

namespace prof {
namespace {

constexpr u64 kLargestChecksummed = u64{8} << 30;

std::optional<u32> crc_of(int fd) {
  Buffer chunk(size_t{256} << 10);
  uLong crc = 0;
  for (u64 offset = 0; offset < kLargestChecksummed; offset += chunk.size()) {
    const auto count = read_at(fd, offset, chunk);
    if (!count) break;
    crc = ::crc32_z(crc, chunk.data(), *count);
    if (*count < chunk.size()) return static_cast<u32>(crc);
  }
  return std::nullopt;
}

std::optional<NamedElf> open_matching(const std::string& path, Bytes build_id, u32 crc) {
  auto fd = open_regular_file(path);
  if (!fd) return std::nullopt;
  const int descriptor = fd->get();
  auto file = ElfFile::from_descriptor(std::move(*fd));
  // A link may have the binary's own name, and so lead first to the stripped binary.
  if (!file || !file->section_of_type(SHT_SYMTAB)) return std::nullopt;
  if (build_id.empty() ? crc_of(descriptor) != crc : !same_build_id(build_id, file->build_id())) return std::nullopt;
  return NamedElf{std::move(*file), path};
}

}  // namespace

std::optional<NamedElf> find_debug_file(Bytes build_id, const std::string& debug_directory) {
  if (build_id.empty()) return std::nullopt;
  const std::string hex = to_hex(build_id);
  return open_matching(fmt::format("{}/.build-id/{}/{}.debug", debug_directory, hex.substr(0, 2), hex.substr(2)),
                       build_id, 0);
}

std::optional<NamedElf> find_debug_file(const NamedElf& binary, const std::string& debug_directory) {
  const Buffer build_id = binary.file.build_id();
  if (auto found = find_debug_file(build_id, debug_directory)) return found;

  Cursor link(binary.file.bytes(binary.file.section_named(".gnu_debuglink")));
  const std::string_view name = link.c_string();
  link.skip(round_up(link.offset(), 4) - link.offset());
  const u32 stored_crc = link.u32();
  if (link.overran() || name.find('/') != std::string_view::npos) return std::nullopt;
  const u32 crc = binary.file.header().e_ident[EI_DATA] == ELFDATA2MSB ? be32toh(stored_crc) : le32toh(stored_crc);

  const std::string directory = binary.path.substr(0, binary.path.rfind('/') + 1);
  for (const std::string& place : {directory, directory + ".debug/", debug_directory + directory}) {
    if (auto found = open_matching(place + std::string(name), build_id, crc)) return found;
  }
  return std::nullopt;
}

}  // namespace prof
