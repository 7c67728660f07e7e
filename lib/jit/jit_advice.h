// What each runtime needs before it says where its generated code is.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace prof {

// The remedy for NameProblem::NoJitMap. `images` are the paths or short names of what the process had mapped. A
// runtime that is not recognised gets general advice.
std::string jit_map_remedy(std::span<const std::string> images, std::string_view comm);

}  // namespace prof
