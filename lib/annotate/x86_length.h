// The length of x86-64 instructions from their encoding alone, for those that are newer than the disassembler.
#pragma once

#include <optional>

#include "base/types.h"

namespace prof {

// Of the instruction that `code` starts with, if it is in one of the regular families that extensions are added to:
// VEX, EVEX, XOP, the maps 0F 38 and 0F 3A, and the groups of 0F that hold hints and system instructions.
std::optional<size_t> x86_extension_length(Bytes code);

// Whether it is EVEX with a SIB byte and the bit V' in use, which extends either a source register or a vector index.
bool is_evex_with_sib_and_high_register(Bytes code);

}  // namespace prof
