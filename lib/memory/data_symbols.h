// Names the variables that data addresses fall in.
#pragma once

#include "symbols/symbolizer.h"

namespace prof {

struct DataSymbol {
  std::string name;  // demangled; empty when there is none
  u64 offset = 0;    // from its start
};

// One for each of `offsets`, which are in the image's file. Those of zero-filled data carry on past their segment.
std::vector<DataSymbol> name_data(const Symbolizer& symbolizer, const Image& image, std::span<const u64> offsets);

}  // namespace prof
