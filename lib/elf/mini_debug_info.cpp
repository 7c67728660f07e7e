#include "elf/mini_debug_info.h"

#include "base/decompressor.h"

namespace prof {

std::optional<ElfFile> read_mini_debug_info(const ElfFile& binary) {
  constexpr size_t kLargestExpanded = size_t{128} << 20;
  Bytes packed = binary.bytes(binary.section_named(".gnu_debugdata"));
  if (packed.empty()) return std::nullopt;
  const auto xz = Decompressor::of(Decompressor::Format::Xz);
  Buffer expanded;
  std::span<u8> room;
  auto state = Decompressor::State::Inside;
  while (state == Decompressor::State::Inside && room.empty() && expanded.size() < kLargestExpanded) {
    const size_t filled = expanded.size();
    expanded.resize(std::max(2 * filled, size_t{64} << 10));
    room = std::span(expanded).subspan(filled);
    state = xz->step(packed, room);
  }
  if (state != Decompressor::State::Between) return std::nullopt;
  expanded.resize(expanded.size() - room.size());
  Result<ElfFile> file = ElfFile::from_memory(std::move(expanded));
  if (!file || !file->section_of_type(SHT_SYMTAB)) return std::nullopt;
  return std::move(*file);
}

}  // namespace prof
