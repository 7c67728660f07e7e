// The annotation of a function of Python, Java or JavaScript: its source lines with their weights.
#pragma once

#include "annotate/annotation.h"

namespace prof {

struct ListingSetting {
  const SymbolOptions& symbols;
  const RecordedMachine& machine;
  const AnnotateOptions& options;
};

// `function` has a `source`.
Annotation list_source_function(const Profile& profile, u32 event, FunctionId function, const ListingSetting& setting);

}  // namespace prof
