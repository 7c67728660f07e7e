// Makes a table of call frame information safe to give to libdw, which allocates a row as long as the largest register
// number that it meets, and a copy of that row for each remembered state: a few bytes could claim many gigabytes.
#pragma once

#include "base/types.h"

namespace prof {

inline constexpr u64 kMostCfiColumns = 256;
inline constexpr size_t kMostRememberedRows = 256;
inline constexpr size_t kLongestCfiProgram = size_t{4} << 20;

struct FrameSection {
  std::span<u8> bytes;
  u64 address = 0;
};

// Empties each FDE that passes these limits, or whose CIE does or is of an unknown form, so that it covers no code.
// `elf_ident` is the file's. Gives whether `index`, the .eh_frame_hdr, leads only to FDEs that were screened.
bool screen_frame_table(const u8* elf_ident, const FrameSection& table, bool is_eh_frame, const FrameSection& index);

}  // namespace prof
