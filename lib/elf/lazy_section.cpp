#include "elf/lazy_section.h"

#include <array>

#include "base/decompressor.h"

namespace prof {
namespace {

constexpr u64 kLazyBlock = 4096;
constexpr u64 kLargestDebugSection = u64{4} << 30;
constexpr u64 kBestCompression = 1000;
constexpr u64 kLongestDebugString = u64{64} << 10;
constexpr u32 kZstdSection = 2;  // ELFCOMPRESS_ZSTD, which older headers lack

struct SectionCompression {
  u32 type = 0;
  u64 size = 0;
  u64 header_size = 0;
};

SectionCompression read_compression(const ElfFile& file, const ElfFile::Section& section) {
  std::array<u8, sizeof(Elf64_Chdr)> head{};
  if (!file.read(section.header.sh_offset, head)) return {};
  if (section.name.starts_with(".zdebug")) {  // "ZLIB", then the size
    return {ELFCOMPRESS_ZLIB, be64toh(load<u64>(&head[4])), 12};
  }
  const auto from = [](const auto& header) {
    return SectionCompression{header.ch_type, header.ch_size, sizeof header};
  };
  return file.is_wide() ? from(load<Elf64_Chdr>(head.data())) : from(load<Elf32_Chdr>(head.data()));
}

}  // namespace

struct LazySection::Stream {
  std::unique_ptr<Decompressor> decompressor;
  u64 next;  // in the file
  u64 end;
  Buffer input;
  Bytes waiting;
  size_t produced = 0;
  bool failed = false;

  // `out` always starts at the section's first byte.
  bool fill(const ElfFile& file, std::span<u8> out) {
    while (produced < out.size() && !failed) {
      if (waiting.empty()) {
        input.resize(std::min<u64>(end - next, u64{64} << 10));
        failed = !file.read(std::exchange(next, next + input.size()), input);
        waiting = input;
      }
      const auto before = std::pair(produced, waiting.size());
      std::span<u8> room = out.subspan(produced, std::min<size_t>(out.size() - produced, UINT32_MAX));
      failed = failed || decompressor->step(waiting, room) >= Decompressor::State::Corrupt;
      produced = room.data() - out.data();
      failed |= before == std::pair(produced, waiting.size());
    }
    return !failed;
  }
};

LazySection::LazySection(const ElfFile& file, std::string_view name) : file_(file) {
  const ElfFile::Section* section = file.section_named(name);
  const bool old_style = !section;
  if (old_style) section = file.section_named(fmt::format(".z{}", name.substr(1)));
  if (!section || section->header.sh_type == SHT_NOBITS || section->header.sh_size > kLargestDebugSection) return;
  const GElf_Shdr& header = section->header;
  file_offset_ = header.sh_offset;
  if (!old_style && !(header.sh_flags & SHF_COMPRESSED)) {
    size_ = header.sh_size;
    block_is_loaded_.resize(size_ / kLazyBlock + 1);
    return;
  }
  const SectionCompression compression = read_compression(file, *section);
  if ((compression.type != ELFCOMPRESS_ZLIB && compression.type != kZstdSection) ||
      compression.header_size > header.sh_size ||
      compression.size > std::min(kLargestDebugSection, header.sh_size * kBestCompression)) {
    return;
  }
  size_ = compression.size;
  const auto format = compression.type == kZstdSection ? Decompressor::Format::Zstd : Decompressor::Format::Zlib;
  stream_.reset(
      new Stream{Decompressor::of(format), file_offset_ + compression.header_size, file_offset_ + header.sh_size});
}

LazySection::LazySection(LazySection&&) noexcept = default;
LazySection::~LazySection() = default;

bool LazySection::load(u64 offset, u64 length) {
  if (offset >= size_) return length == 0;
  const u64 end = std::min(size_, round_up(offset + std::min(length, size_), kLazyBlock));
  return stream_ ? stream_->fill(file_, bytes().first(end)) : read_blocks(offset, end);
}

bool LazySection::read_blocks(u64 offset, u64 end) {
  for (u64 first = offset / kLazyBlock; first * kLazyBlock < end; ++first) {
    if (block_is_loaded_[first]) continue;
    u64 last = first;
    while ((last + 1) * kLazyBlock < end && !block_is_loaded_[last + 1]) ++last;
    const u64 start = first * kLazyBlock;
    if (!file_.read(file_offset_ + start, bytes().first(std::min(end, (last + 1) * kLazyBlock)).subspan(start))) {
      return false;
    }
    for (u64 block = first; block <= last; ++block) block_is_loaded_[block] = true;
  }
  return true;
}

std::optional<std::string_view> LazySection::load_text(const char* start) {
  const u64 offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(memory_);
  if (offset >= size_) return std::nullopt;
  for (u64 length = 256;; length *= 4) {
    if (!load(offset, length)) return std::string_view();
    const size_t found = ::strnlen(start, length);
    if (found < length || length >= kLongestDebugString) return std::string_view(start, found);
  }
}

}  // namespace prof
