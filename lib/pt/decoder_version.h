// Whether this build can decode Intel PT.
#pragma once

#include <optional>
#include <string>

namespace prof {

// None without libipt.
std::optional<std::string> libipt_version();

}  // namespace prof
