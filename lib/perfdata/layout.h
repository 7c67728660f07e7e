// The fixed parts of the perf.data container, and the limits that prof sets on what a file may claim.
#pragma once

#include <array>

#include "base/types.h"

namespace prof {

inline constexpr std::string_view kFileMagic = "PERFILE2";
inline constexpr std::string_view kLegacyMagic = "PERFFILE";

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

// simpleperf's own records.
inline constexpr u32 kRecordSimpleperfEventIds = 32774;
constexpr bool is_simpleperf_record(u32 type) { return type > 32768 && type <= 32778; }

inline constexpr size_t kStoredEventLimit = 65536;
inline constexpr size_t kIdLimit = size_t{1} << 22;
inline constexpr size_t kFeatureSizeLimit = size_t{256} << 20;
inline constexpr size_t kListLimit = size_t{1} << 20;  // items of a list in a feature section
// The header, attrs and ids of a million counters take half of this.
inline constexpr u64 kPreambleLimit = u64{16} << 20;

// What opening keeps in memory: at most the allowance and so many times the file's size, and never above the limit.
// Mapping records, the bulk of it, shrink about 20 times.
inline constexpr u64 kKeptAllowance = u64{64} << 20;
inline constexpr u64 kKeptRatioLimit = 100;
inline constexpr u64 kKeptLimit = u64{2} << 30;

// Of a file compressed as a whole. It is tighter than that of records since the result is written to disk, and the
// user can get round it.
inline constexpr u64 kFileExpansionAllowance = u64{256} << 20;
inline constexpr u64 kFileExpansionLimit = 500;
// Of compressed records. The most repetitive real ones, 64 KB stack copies of an idle thread, shrink about 2,000 times.
inline constexpr u64 kRecordExpansionAllowance = u64{64} << 20;
inline constexpr u64 kRecordExpansionLimit = 4096;
// prof's blocks each start afresh, so they cannot shrink as far.
inline constexpr u64 kBlockExpansionLimit = 2048;

// The content of one of prof's own frames. Larger ones compress no better, and fall out of a reader's cache.
inline constexpr size_t kFrameContentLimit = size_t{512} << 10;

}  // namespace prof
