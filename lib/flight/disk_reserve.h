// The part of a file system that a recorder which is left running leaves to others.
#pragma once

#include <optional>
#include <string>

#include "base/types.h"

namespace prof {

struct DiskShortage {
  std::string text;  // "only 80.0 MB is free, and prof leaves 100.0 MB"
  u64 bytes = 0;     // that would have to be freed
  u64 files = 0;     // likewise
};

// What the file system of `directory` would lack after one more file of `bytes`, if anything. Without `min_free_bytes`,
// the reserve goes by the size of the file system.
std::optional<DiskShortage> disk_shortage(const std::string& directory, u64 bytes, std::optional<u64> min_free_bytes);

}  // namespace prof
