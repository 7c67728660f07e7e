// Sets of CPUs, and where each CPU sits.
#pragma once

#include <vector>

#include "base/result.h"
#include "base/types.h"
#include "host/roots.h"

namespace prof {

using CpuList = std::vector<int>;  // ascending, without repeats

inline constexpr int kCpuLimit = 65536;

// "0-3,8". Empty text is the empty list.
Result<CpuList> parse_cpu_list(std::string_view text);
std::string format_cpu_list(const CpuList& cpus);

Result<CpuList> online_cpus(const Roots& roots);

// For an online CPU: a number other than 0 that changes whenever it has been offline.
u64 online_stint(const Roots& roots, int cpu);

struct CpuPlace {
  int socket = 0;
  int die = 0;
  int core = 0;
};

// What sysfs does not say is 0.
CpuPlace cpu_place(const Roots& roots, int cpu);

}  // namespace prof
