// Reducing a row of call frame information, as libdw decodes it, to a compact rule.
#pragma once

#include <elfutils/libdw.h>

#include "unwind/rule.h"

namespace prof {

// `address` is the one that the row was looked up at. A General rule's expressions neither branch nor divide.
UnwindRule rule_of_row(const CallingConvention& convention, Dwarf_Frame* row, u64 address);

}  // namespace prof
