// perf's build-id cache, where `perf record` keeps the binaries that it sampled and `perf archive` unpacks them.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "base/types.h"

namespace prof {

// PERF_BUILDID_DIR if it is set. Otherwise ~/.debug, and under sudo that of the user who ran it too.
std::vector<std::string> default_build_id_caches();

// Where the caches would have these entries, of "elf", "debug", "vdso" and "kallsyms". The caller checks what is there.
std::vector<std::string> cached_paths(std::span<const std::string> caches, Bytes build_id,
                                      std::initializer_list<std::string_view> entries);

}  // namespace prof
