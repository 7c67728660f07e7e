#include "elf/file_identity.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/file.h"
#include "base/hash.h"

namespace prof {

namespace {

u64 in_ns(const statx_timestamp& time) { return time.tv_sec * kNsPerSecond + time.tv_nsec; }

}  // namespace

// A network file system is not asked, as it may never answer.
std::optional<FileStamp> stamp_of(int fd) {
  struct statx status {};
  if (::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) != 0) return std::nullopt;
  return FileStamp{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, status.stx_size,
                   in_ns(status.stx_mtime), in_ns(status.stx_ctime)};
}

std::optional<u64> hash_content(int fd) {
  constexpr u64 kPieceSize = u64{64} << 10;
  constexpr u64 kFirstPieces = 32;
  constexpr u64 kSpacedPieces = 96;
  constexpr u64 kLastPieces = 128;
  const std::optional<FileStamp> stamp = stamp_of(fd);
  if (!stamp) return std::nullopt;
  const u64 pieces = round_up(stamp->size, kPieceSize) / kPieceSize;
  const u64 between = pieces - std::min(pieces, kFirstPieces + kLastPieces);
  const u64 stride = std::max<u64>(1, round_up(between, kSpacedPieces) / kSpacedPieces);

  Buffer piece(kPieceSize);
  u64 hash = stamp->size;
  for (u64 index = 0; index < pieces;) {
    piece.resize(std::min(kPieceSize, stamp->size - index * kPieceSize));
    if (read_at(fd, index * kPieceSize, piece).value_or(0) != piece.size()) return std::nullopt;
    hash = hash64(piece, hash);
    const bool spaced = index >= kFirstPieces && index < kFirstPieces + between;
    index = spaced ? std::min(index + stride, kFirstPieces + between) : index + 1;
  }
  // Bit 62 stays clear, or it could pass for an inode generation that an old kernel has widened.
  return kContentHashMark | std::max<u64>(hash >> 2, 1);
}

}  // namespace prof
