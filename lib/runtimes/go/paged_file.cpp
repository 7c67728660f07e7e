#include "runtimes/go/paged_file.h"

#include <algorithm>

namespace prof::go {

u64 PagedFile::number(u64 address, unsigned size) {
  u64 value = 0;
  for (unsigned index = 0; index < size; ++index) value |= u64{byte(address + index)} << 8 * index;
  return value;
}

std::string PagedFile::text(u64 address, u64 most) {
  std::string result;
  while (result.size() < most) {
    const u8 next = byte(address++);
    if (next == 0) return result;
    result += static_cast<char>(next);
  }
  return {};
}

void PagedFile::turn_to(u64 number) {
  constexpr size_t kMostPages = 1024;
  if (pages_.size() == kMostPages) pages_.clear();
  const auto [entry, added] = pages_.try_emplace(number);
  latest_number_ = number;
  latest_ = &entry->second;
  if (!added) return;
  for (const GElf_Phdr& segment : file_.segments()) {
    const u64 start = std::max(number * kPageSize, segment.p_vaddr);
    const u64 skipped = start - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || start / kPageSize != number || skipped >= segment.p_filesz) continue;
    std::span<u8> room = std::span(entry->second).subspan(start % kPageSize);
    room = room.first(std::min<u64>(room.size(), segment.p_filesz - skipped));
    if (!file_.read(segment.p_offset + skipped, room)) std::ranges::fill(room, u8{0});
  }
}

}  // namespace prof::go
