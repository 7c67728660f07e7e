// The problems that leave a binary its symbols, and cost it only inlined functions or lines.
#pragma once

#include "symbols/image_names.h"

namespace prof {

// Recordings store the numbers, which are apart from those of the problems that cost symbols.
inline constexpr NameProblem kDwzFileMissing{64};
inline constexpr NameProblem kSplitDwarfMissing{65};
inline constexpr NameProblem kDebugDataDamaged{66};

inline bool costs_only_detail(NameProblem problem) { return problem >= kDwzFileMissing; }

}  // namespace prof
