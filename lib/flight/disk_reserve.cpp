#include "flight/disk_reserve.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "base/units.h"

namespace prof {

std::optional<DiskShortage> disk_shortage(const std::string& directory, u64 bytes, std::optional<u64> min_free_bytes) {
  // By default a tenth of the file system is left to others, up to these.
  constexpr u64 kMostBytesLeftFree = u64{1} << 30;
  constexpr u64 kMostInodesLeftFree = 1000;

  struct statvfs disk {};
  // Some file systems, such as ramfs, have no size.
  if (::statvfs(directory.c_str(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  const u64 free = u64{disk.f_bavail} * disk.f_frsize;
  const u64 left_free = min_free_bytes.value_or(std::min(u64{disk.f_blocks} * disk.f_frsize / 10, kMostBytesLeftFree));
  if (left_free == 0) return std::nullopt;
  const u64 inodes = std::min<u64>(disk.f_files / 10, kMostInodesLeftFree) + (disk.f_files != 0);
  const u64 files = inodes - std::min<u64>(inodes, disk.f_favail);
  if (free < left_free + bytes) {
    return DiskShortage{fmt::format("only {} is free, and prof leaves {}", format_size(free), format_size(left_free)),
                        left_free + bytes - free, files};
  }
  if (files == 0) return std::nullopt;
  return DiskShortage{fmt::format("the file system has room for only {}", count_of(disk.f_favail, "more file")), 0,
                      files};
}

}  // namespace prof
