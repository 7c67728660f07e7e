// An ELF file's contents by address, read a page at a time: a large program's table has tens of megabytes, of which a
// profile needs little.
#pragma once

#include <array>
#include <unordered_map>

#include "elf/elf_file.h"

namespace prof::go {

class PagedFile {
 public:
  explicit PagedFile(const ElfFile& file) : file_(file) {}

  // What the file does not hold reads as zeros.
  u8 byte(u64 address) {
    if (address / kPageSize != latest_number_) turn_to(address / kPageSize);
    return (*latest_)[address % kPageSize];
  }
  // Little-endian, of up to 8 bytes.
  u64 number(u64 address, unsigned size);
  u32 word32(u64 address) { return static_cast<u32>(number(address, 4)); }
  // Up to a NUL. Empty if there is none within `most` bytes.
  std::string text(u64 address, u64 most);

 private:
  static constexpr u64 kPageSize = 4096;
  using Page = std::array<u8, kPageSize>;

  void turn_to(u64 number);

  const ElfFile& file_;
  std::unordered_map<u64, Page> pages_;
  u64 latest_number_ = ~u64{0};
  const Page* latest_ = nullptr;
};

}  // namespace prof::go
