// Lets the unwinder read the same files as naming does.
#pragma once

#include "symbols/symbolizer.h"
#include "unwind/unwinder.h"

namespace prof {

// `symbolizer` must outlive the result.
inline UnwindTables::Files files_found_by(const Symbolizer& symbolizer) {
  return {[&symbolizer](const Image& image) { return symbolizer.open_binary(image); },
          [&symbolizer](const NamedElf& binary) { return symbolizer.open_debug_file(binary); }};
}

}  // namespace prof
