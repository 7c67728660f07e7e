// The pieces of text that the outputs have in common.
#pragma once

#include "counting/output.h"

namespace prof {

std::string_view unit_of(const EventSpec& spec);
// The count in its unit, or "<not supported>" or "<not counted>". By default only a fractional unit has decimals.
std::string count_text(const EventSpec& spec, const Count& count, const StatFormat& options,
                       std::optional<int> decimals = std::nullopt);
// "CPU3", "S0-D0-C1" or "nginx-812"; not yet made printable.
// "cpu", "core" and so on; empty when global.
std::string_view place_key(Aggregation by);
std::string place_text(const Row& row, Aggregation by);
std::string_view cgroup_name(const EventSpec& spec);
bool has_cgroups(const Period& period);
// "1.000123456"
std::string seconds_text(u64 ns);
// A sentence on throttling and one on pressure, where each is known; printable.
std::vector<std::string> usage_lines(const CgroupPeriod& cgroup);

}  // namespace prof
