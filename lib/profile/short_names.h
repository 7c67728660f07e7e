// Short names for a set of functions, no two of them alike.
#pragma once

#include "profile/abbreviation.h"

namespace prof {

struct LongName {
  std::string_view text;
  NameSyntax syntax = NameSyntax::Other;
  std::string brief;  // for a language that NameSyntax lacks; it is shown unless another name has it too
};

// One for each of `names`, which all differ. Each depends on the set alone, and not on its order.
std::vector<std::string> shorten_names(std::span<const LongName> names);

}  // namespace prof
