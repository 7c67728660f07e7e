// The parts of a function's name that outlast a rebuild, or another run of a JIT compiler.
#pragma once

#include <string>
#include <string_view>

namespace prof {

// "parse" for "parse.isra.0.cold", and "memcpy" for "memcpy@@GLIBC_2.14". A mangled name stays mangled.
std::string without_compiler_suffixes(std::string_view symbol);

// Without V8's marks of the compiler's tier, and the addresses and serial numbers in the names of Java's hidden
// classes.
std::string stable_jit_name(std::string_view symbol);
// "JS:parse" for "JS:parse /app/main.js:10:3".
std::string_view without_script_position(std::string_view name);

}  // namespace prof
