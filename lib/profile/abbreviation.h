// Shortens one demangled C++ or Rust name, and says what it left out, so that a caller can ask for parts back.
#pragma once

#include <string>
#include <vector>

#include "base/types.h"

namespace prof {

enum class NameSyntax : u8 { Other, Cpp, Rust };

struct Abbreviation {
  struct Omission {
    bool minor = false;  // a return type, tag or default argument, which tells a reader little
    u32 position = 0;    // in `text`
    u32 ordinal = 0;     // among those like it at that position
    u32 id = 0;
    u64 content_hash = 0;
  };
  std::string text;
  std::vector<Omission> omissions;
};

// `restored` has the ids of omissions from earlier calls for the same name. A name that cannot be parsed stays whole.
Abbreviation abbreviate(std::string_view demangled, NameSyntax syntax, std::span<const u32> restored = {});

}  // namespace prof
