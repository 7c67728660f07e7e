// An ELF file of any class, byte order and architecture. It is read, never mapped, so that one which is truncated
// while in use gives empty answers and not SIGBUS. Nothing in it is trusted. One thread at a time may use it.
#pragma once

#include <gelf.h>

#include <memory>
#include <optional>

#include "elf/file_identity.h"
#include "host/root_directory.h"

namespace prof {

// A table of strings that each end in a NUL. One that starts or runs out of bounds is empty; a huge one is cut.
class StringTable {
 public:
  explicit StringTable(Bytes bytes = {}) : text_(as_text(bytes)) { text_ = text_.substr(0, text_.rfind('\0') + 1); }
  std::string_view at(u64 offset) const {
    if (offset >= text_.size()) return {};
    const std::string_view rest = text_.substr(offset, kLongest);
    return rest.substr(0, rest.find('\0'));
  }

 private:
  static constexpr size_t kLongest = size_t{64} << 10;
  std::string_view text_;
};

class ElfFile {
 public:
  struct Section {
    std::string_view name;
    GElf_Shdr header{};
    Elf_Scn* handle = nullptr;
  };

  static constexpr u8 kNativeOrder = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB;

  static Result<ElfFile> from_descriptor(Fd fd);
  // The caller keeps `fd` open for as long as the result lives. Its file position is neither used nor changed.
  static Result<ElfFile> from_borrowed_descriptor(int fd);
  static Result<ElfFile> from_memory(Buffer bytes);

  Elf* handle() const { return elf_.get(); }
  const GElf_Ehdr& header() const { return header_; }
  bool is_wide() const { return header_.e_ident[EI_CLASS] == ELFCLASS64; }
  bool is_native_order() const { return header_.e_ident[EI_DATA] == kNativeOrder; }
  const std::vector<GElf_Phdr>& segments() const { return segments_; }
  // By index. Read on first use.
  const std::vector<Section>& sections() const;
  const Section* section_named(std::string_view name) const;
  const Section* section_of_type(u32 type) const;

  // Both last as long as the file, and are null or empty for a section that is absent or cannot be read.
  Elf_Data* data(const Section* section) const;
  Bytes bytes(const Section* section) const;
  // What is loaded at `address`, cut to the end of its segment. It lasts as long as the file.
  Bytes loaded_bytes(u64 address, u64 size) const;
  // Bytes of the file as they are stored, of which no copy is kept. False unless all could be read.
  bool read(u64 offset, std::span<u8> into) const;
  // The section that sh_link names.
  const Section* linked(const Section& section) const;

  // Since it was opened. What has been read from it may then be another program's.
  bool was_rewritten() const;
  // When it was opened; none for one in memory.
  const std::optional<FileStamp>& stamp() const { return stamp_; }

  Buffer build_id() const;
  // The address that the file's own tables use for the byte at `offset`.
  std::optional<u64> address_of(u64 offset) const;

 private:
  struct End {
    void operator()(Elf* elf) const { elf_end(elf); }
  };
  ElfFile() = default;
  Status adopt(Elf* elf);

  Fd fd_;
  int descriptor_ = -1;  // `fd_`, or a borrowed one
  std::optional<FileStamp> stamp_;
  Buffer memory_;
  std::unique_ptr<Elf, End> elf_;
  GElf_Ehdr header_{};
  std::vector<GElf_Phdr> segments_;
  mutable std::optional<std::vector<Section>> sections_;
};

// The GNU build-id among notes whose headers are in this machine's byte order.
Buffer build_id_in_notes(Bytes notes, u64 alignment = 4);

// A copy of this process's vdso.
Result<ElfFile> own_vdso();

}  // namespace prof
