// The files that a command will map as it starts, found without running it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.h"

namespace prof::sites {

// The paths have no symbolic links.
struct CommandFiles {
  std::string program;  // for a script, its interpreter
  std::vector<std::string> libraries;
  // If the program is a shell or another wrapper, such as env: the programs that its arguments and scripts name.
  std::vector<std::string> wrapped;
};
Result<CommandFiles> files_of_command(std::span<const std::string> command);

}  // namespace prof::sites
