#include "elf/mini_debug_info.h"

#include <lzma.h>

namespace prof {

std::optional<ElfFile> read_mini_debug_info(const ElfFile& binary) {
  constexpr size_t kLargestExpanded = size_t{128} << 20;
  const Bytes packed = binary.bytes(binary.section_named(".gnu_debugdata"));
  lzma_stream stream = LZMA_STREAM_INIT;
  const std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> owner(&stream, lzma_end);
  if (packed.empty() || lzma_stream_decoder(&stream, kLargestExpanded, 0) != LZMA_OK) return std::nullopt;
  stream.next_in = packed.data();
  stream.avail_in = packed.size();
  Buffer expanded;
  lzma_ret status = LZMA_OK;
  for (size_t size = size_t{64} << 10; status == LZMA_OK && size <= kLargestExpanded; size *= 2) {
    expanded.resize(size);
    stream.next_out = expanded.data() + stream.total_out;
    stream.avail_out = size - stream.total_out;
    status = lzma_code(&stream, LZMA_FINISH);
  }
  if (status != LZMA_STREAM_END) return std::nullopt;
  expanded.resize(stream.total_out);
  Result<ElfFile> file = ElfFile::from_memory(std::move(expanded));
  if (!file || !file->section_of_type(SHT_SYMTAB)) return std::nullopt;
  return std::move(*file);
}

}  // namespace prof
