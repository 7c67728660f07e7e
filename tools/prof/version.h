// prof --version.
#pragma once

#include <string>

namespace prof {

// "prof 1.2.3", then a line for each thing that was built in or left out.
std::string describe_build();

}  // namespace prof
