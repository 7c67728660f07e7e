// The names of a recording's generated code.
#pragma once

#include "jit/jit_names.h"
#include "perfdata/recording.h"
#include "profile/profile.h"
#include "symbols/origin.h"

namespace prof {

// Empty if the recorder stored none.
std::optional<JitNames> stored_jit_names(const Recording& recording);

// From the runtimes' files, if they are still on this host. `locations` hold the ids of `images`.
JitNames find_jit_names(const Recording& recording, const RecordedMachine& machine, const Roots& roots,
                        const ImageTable& images, std::span<const Profile::Location> locations);

}  // namespace prof
