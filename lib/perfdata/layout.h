// The fixed parts of the perf.data container, and the limits that prof sets on what a file may claim.
#pragma once

#include <array>

#include "base/types.h"

namespace prof {

inline constexpr std::string_view kFileMagic = "PERFILE2";

struct FileSection {
  u64 offset = 0;
  u64 size = 0;
};

struct FileHeader {
  std::array<char, 8> magic{};
  u64 size = sizeof(FileHeader);
  u64 attr_entry_size = 0;  // an attr, and the section of its ids
  FileSection attrs;
  FileSection data;
  FileSection event_types;
  std::array<u64, 4> features{};
};
static_assert(sizeof(FileHeader) == 104);

// The pipe layout has only the magic and this size; its attrs and features follow as records.
inline constexpr u64 kPipeHeaderSize = 16;

inline constexpr size_t kStoredEventLimit = 65536;
inline constexpr size_t kIdLimit = size_t{1} << 24;
inline constexpr size_t kFeatureSizeLimit = size_t{256} << 20;
inline constexpr size_t kSideBandLimit = size_t{2} << 30;
// The content of one of prof's own frames. Larger ones compress no better, and fall out of a reader's cache.
inline constexpr size_t kFrameContentLimit = size_t{512} << 10;

}  // namespace prof
