// The files that a command will map as it starts, found without running it.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace prof::sites {

// The program, which for a script is its interpreter, and then its libraries. The paths have no symbolic links.
Result<std::vector<std::string>> files_of_command(const std::string& name);

}  // namespace prof::sites
