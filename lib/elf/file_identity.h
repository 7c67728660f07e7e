// Telling whether a file has changed, and recognising one that has no build-id.
#pragma once

#include <optional>

#include "process/image.h"

namespace prof {

// Times are by the wall clock.
struct FileStamp {
  u64 device = 0;
  u64 inode = 0;
  u64 size = 0;
  u64 written_ns = 0;  // mtime, which a program can set
  u64 changed_ns = 0;  // ctime, which it cannot; renaming and deleting change it too
  bool operator==(const FileStamp&) const = default;

  bool shows_same_content(const FileStamp& other) const { return size == other.size && written_ns == other.written_ns; }
};

std::optional<FileStamp> stamp_of(int fd);

// The content hash of a mapping whose file could not be found while recording. No file has it.
inline constexpr u64 kUnidentifiedFile = kContentHashMark;

// With kContentHashMark. Recordings store it, so it can never change. Of a large file it covers the size and 16 MiB:
// the start, the end, where the symbol tables are, and evenly spaced pieces.
std::optional<u64> hash_content(int fd);

}  // namespace prof
