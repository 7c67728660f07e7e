// Symbol names as programmers wrote them.
#pragma once

#include <string>
#include <string_view>

namespace prof {

// Without its parameters, a name also loses its return type, qualifiers and clone suffix.
enum class Parameters : bool { Omit, Keep };

// The C++, Rust, D, OCaml or Fortran name. Any other name comes back as it is.
std::string demangle(std::string_view symbol, Parameters parameters = Parameters::Keep);

}  // namespace prof
