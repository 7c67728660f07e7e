// Names where calls and jumps go.
#pragma once

#include "annotate/code_finder.h"
#include "annotate/disassembly.h"

namespace prof {

// `code` is the whole of the function `symbol`. Its jumps' targets are marked too.
void name_branch_targets(Disassembly& code, std::string_view symbol, const FoundCode& found, const Image& image,
                         const Symbolizer& names);

}  // namespace prof
