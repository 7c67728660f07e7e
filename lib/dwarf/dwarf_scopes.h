// The inlined calls that addresses are in, from one walk over their compilation unit.
#pragma once

#include <functional>

#include "dwarf/dwarf_lines.h"

namespace prof {

// Calls `visit(first, last)` with the run of `addresses`, which ascend, in each of an entry's ranges.
void for_each_covered_run(DwarfFile& file, Dwarf_Die& entry, std::span<const u64> addresses, CodeBounds code,
                          DwarfBudget& budget, const std::function<void(size_t first, size_t last)>& visit);

struct InlinedCalls {
  static constexpr u32 kNone = ~u32{0};
  struct Call {
    Dwarf_Die entry;
    u32 outer;  // the inlined call that it is in, which is listed earlier; or kNone
  };
  std::vector<Call> calls;
  std::vector<u32> innermost;  // for each address: a call, or kNone
};

// `addresses` ascend.
InlinedCalls find_inlined_calls(DwarfFile& file, Dwarf_Die root, std::span<const u64> addresses, CodeBounds code,
                                DwarfBudget& budget);

}  // namespace prof
