// A timed system call or pair of probes has no code of its own. Its frame is a word like those of a language.
#pragma once

#include "process/source_address.h"

namespace prof {

inline constexpr Language kTimedSpans{6};

// A runtime's probe runs only in a sample that an event takes by itself, and not in one that a BPF program asks for.
inline constexpr GapCause kSampledByProgram{6};

}  // namespace prof
