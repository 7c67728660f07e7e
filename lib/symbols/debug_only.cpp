#include "symbols/debug_only.h"

#include <algorithm>

namespace prof {

bool is_debug_only(const ElfFile& file) {
  const auto code = std::ranges::find_if(file.sections(), [](const ElfFile::Section& section) {
    return (section.header.sh_flags & SHF_EXECINSTR) && section.header.sh_size != 0;
  });
  return code != file.sections().end() && code->header.sh_type == SHT_NOBITS;
}

// objcopy rewrites the segments' offsets. Linkers put each segment at the first free offset that agrees with its
// address modulo its alignment, so they can be worked out again, up to the first segment whose size in the file is
// unknown.
std::optional<u64> address_in_absent_binary(const ElfFile& debug, u64 offset) {
  const auto keeps_layout = [](const GElf_Phdr& segment) {
    return segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || segment.p_filesz == segment.p_memsz;
  };
  if (std::ranges::all_of(debug.segments(), keeps_layout)) return debug.address_of(offset);  // as eu-strip does
  u64 start = 0;
  for (const GElf_Phdr& segment : debug.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    start += (segment.p_vaddr - start) % std::max<u64>(segment.p_align, 1);
    if ((segment.p_flags & PF_X) && offset - start < segment.p_memsz) return offset - start + segment.p_vaddr;
    if (segment.p_flags & PF_W) break;
    start += segment.p_memsz;
  }
  return std::nullopt;
}

}  // namespace prof
