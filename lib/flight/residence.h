// Keeping prof able to run while memory is short.
#pragma once

#include <vector>

#include "base/result.h"

namespace prof {

// Locks what is mapped now, code included, and whatever is touched later, and asks the OOM killer to pass prof over.
// Call it before threads are started, or their whole stacks would be made resident. Says what it could not do.
std::vector<Notice> stay_resident();

// For a child, which would otherwise inherit prof's protection.
void expose_to_oom_killer(int pid);

// Hands freed memory back to the kernel.
void release_free_memory();

}  // namespace prof
