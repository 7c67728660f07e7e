// Decides which functions a name or a glob means, and says what is near when it means none or too many.
#pragma once

#include "sites/body_finder.h"
#include "sites/function_name.h"
#include "sites/inlined_names.h"

namespace prof::sites {

inline constexpr size_t kMostGlobMatches = 256;

// What lasts from one search to the next.
struct SearchMemory {
  BodyFinder bodies;
  std::map<const SiteFile*, InlinedNames> inlined;
  std::vector<Notice> notices;
};

struct FunctionRequest {
  NameQuery query;
  TargetFiles::Need need = TargetFiles::Need::Entries;
  std::vector<SiteFile*> files;
  std::string file_name;  // as it was given; empty when `files` are all the target's
  std::string place;      // what to call `files`
};

Result<std::vector<FunctionSites>> search_functions(const FunctionRequest& request, SearchMemory& memory);

}  // namespace prof::sites
