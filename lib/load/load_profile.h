// Turns a recording's samples into a Profile, on every core.
#pragma once

#include "profile/profile.h"
#include "profile/wakers.h"
#include "samples/load_options.h"

namespace prof {

Result<Profile> load_profile(const Recording& recording, const LoadOptions& options);

class ReadingContext;
// The context's symbol options are the ones that count.
Result<Profile> load_profile(ReadingContext& context, const LoadOptions& options, WakerStacks* wakers = nullptr);

}  // namespace prof
