// Turns a recording's samples into a Profile, on every core.
#pragma once

#include "profile/profile.h"
#include "profile/wakers.h"
#include "samples/load_options.h"

namespace prof {

Result<Profile> load_profile(const Recording& recording, const LoadOptions& options);

// Slices that are shared with other recordings, on this one's clock.
struct SharedSlices {
  TimeRange times;
  u16 count = 1;
};

class ReadingContext;
// The context's symbol options are the ones that count.
Result<Profile> load_profile(ReadingContext& context, const LoadOptions& options, WakerStacks* wakers = nullptr,
                             SharedSlices slices = {});

}  // namespace prof
