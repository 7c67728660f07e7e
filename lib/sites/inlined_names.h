// The functions that a file's debug data says were inlined somewhere.
#pragma once

#include "sites/site_file.h"

namespace prof::sites {

// For each linkage name, or plain name where there is none, the number of places.
using InlinedNames = std::map<std::string, u64>;

// Empty if the file has no DWARF, or more than `most_bytes` of it. Split DWARF is not read.
InlinedNames find_inlined_names(SiteFile& file, u64 most_bytes);

}  // namespace prof::sites
