// Symbol names as programmers wrote them.
#pragma once

#include <string>
#include <string_view>

namespace prof {

// The whole C++ or Rust name, with parameters. Any other name comes back as it is.
std::string demangle(std::string_view symbol);

}  // namespace prof
