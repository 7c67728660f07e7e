// The functions and static probes of files and processes, for `prof list`.
#pragma once

#include "events/listing.h"

namespace prof {

// Whether an operand is a file's path, and not a pattern such as "msr/tsc/" or "net/http".
bool is_path_operand(const std::string& operand);

// An operand is a path, a kind (uprobe, usdt), a glob or a part of a name. A name must be of one of the kinds and match
// one of the patterns, where there are any.
Result<EventListing> list_sites(std::span<const std::string> operands, std::span<const int> pids, const Roots& roots);

}  // namespace prof
