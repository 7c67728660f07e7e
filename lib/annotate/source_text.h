// The text of source lines. Debug data can name any file, and prof may be root, so only what looks like source is read.
#pragma once

#include "annotate/annotation.h"
#include "symbols/debug_file.h"

namespace prof {

// Gives the annotation's lines their text, and says which files are missing or may have changed since `binary` was
// built. `ran_by_ns` is a time by the wall clock when it had been, or 0.
void add_source_text(Annotation& annotation, const NamedElf& binary, u64 ran_by_ns, const AnnotateOptions& options);

// The same for a function of Python, Java or JavaScript. Its file is sought in `root`, where null is this
// machine's own. It is in doubt if it was written after `ran_by_ns`, or the function is no longer where it was.
void add_script_text(Annotation& annotation, const SourceName& function, const RootDirectory* root, u64 ran_by_ns,
                     const AnnotateOptions& options);

}  // namespace prof
