// Works out where in Maglev's code its inlined functions are, since it has no table of positions.
//
// The frames are known at each check and at each call that can deoptimise. Maglev lays code out in the order of the
// bytecode, so what lies between two such marks is in the frames that they share.
#pragma once

#include "runtimes/v8/code_space.h"

namespace prof::v8 {

// Replaces the code's `positions` and `calls`. False, with the code unchanged, if its data does not fit together.
bool place_maglev_frames(Heap& heap, Functions& functions, Code& code);

}  // namespace prof::v8
