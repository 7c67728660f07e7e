// A debug section that is read, and decompressed, only as far as it is used.
#pragma once

#include "elf/elf_file.h"

namespace prof {

class LazySection {
 public:
  // `name` is like ".debug_info". The section is empty if it is absent, or claims a size that cannot be true.
  // `file` must outlive it.
  LazySection(const ElfFile& file, std::string_view name);
  LazySection(LazySection&&) noexcept;
  ~LazySection();

  u64 size() const { return size_; }
  bool is_compressed() const { return stream_ != nullptr; }
  // Gives it size() bytes of zeros to fill. At least one more zero must follow them.
  void place_at(u8* memory) { memory_ = memory; }
  std::span<u8> bytes() const { return {memory_, size_}; }

  // Fills as much of this range as is in the section. A compressed one is filled from its start.
  bool load(u64 offset, u64 length);
  bool load_all() { return load(0, size_); }
  // The string at `start`, if that is in the section.
  std::optional<std::string_view> load_text(const char* start);

 private:
  struct Stream;
  bool read_blocks(u64 offset, u64 end);

  const ElfFile& file_;
  u64 file_offset_ = 0;
  u64 size_ = 0;
  u8* memory_ = nullptr;
  std::vector<bool> block_is_loaded_;
  std::unique_ptr<Stream> stream_;  // for a compressed section
};

}  // namespace prof
