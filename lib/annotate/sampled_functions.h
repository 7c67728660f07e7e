// Chooses the functions to annotate.
#pragma once

#include "profile/profile.h"

namespace prof {

struct SampledFunction {
  FunctionId function = 0;
  Weight weight;  // of all the samples that fell in it
};

// For each event, the real functions that its samples fell in, the hottest first. A `name` keeps those that have it,
// their cold parts and clones, and those with samples in an inlined copy of it. It is an error if there are none.
Result<std::vector<std::vector<SampledFunction>>> find_sampled_functions(const Profile& profile, std::string_view name);

}  // namespace prof
