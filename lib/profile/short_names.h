// Short names for a set of functions, no two of them alike.
#pragma once

#include "profile/abbreviation.h"

namespace prof {

struct LongName {
  std::string_view text;
  NameSyntax syntax = NameSyntax::Other;
};

// One for each of `names`, which all differ. Each depends on the set alone, and not on its order.
std::vector<std::string> shorten_names(std::span<const LongName> names);

}  // namespace prof
