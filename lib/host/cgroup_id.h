// Telling a cgroup from an earlier one of the same name.
#pragma once

#include <optional>
#include <string>

#include "base/types.h"

namespace prof {

// The id of the cgroup that is at `directory` now, as PERF_SAMPLE_CGROUP has it.
std::optional<u64> cgroup_id_at(const std::string& directory);

// Whether it is the true root of a hierarchy, which a container's "/" is not.
constexpr bool is_root_cgroup_id(u64 id) { return static_cast<u32>(id) == 1; }

}  // namespace prof
