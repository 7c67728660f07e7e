// Performance monitoring units, as sysfs describes them.
#pragma once

#include <optional>
#include <vector>

#include "base/types.h"
#include "host/cpus.h"

namespace prof {

struct Pmu {
  std::string name;
  u32 type = 0;
  std::string directory;
};

// Sorted by name.
std::vector<Pmu> list_pmus(const Roots& roots);

// The PMUs of the CPU cores: one on a uniform CPU, several on a hybrid one, none in most virtual machines.
std::vector<Pmu> list_core_pmus(const Roots& roots);
// The CPUs that a core PMU covers; none when it does not say.
std::optional<CpuList> core_cpus(const Pmu& pmu);
// The CPUs through which an uncore PMU is read, one for each unit; none for any other PMU.
std::optional<CpuList> uncore_cpus(const Pmu& pmu);
bool has_address_filters(const Pmu& pmu);

// Where a term's value goes in the attr: its bits fill the set bits of `mask`, lowest first.
struct PmuField {
  unsigned word = 0;  // 0 for config, 1 for config1, and so on
  u64 mask = 0;

  u64 greatest() const;
  u64 spread(u64 value) const;
};

// "config1:0-7,32-35".
std::optional<PmuField> parse_pmu_field(std::string_view text);
std::vector<std::string> list_pmu_fields(const Pmu& pmu);
Result<PmuField> read_pmu_field(const Pmu& pmu, const std::string& name);

// An event that the PMU names.
struct PmuAlias {
  std::string terms;  // "event=0x3c,umask=0x1"; a value of "?" is left to the user
  double scale = 1;
  std::string unit;
};

std::vector<std::string> list_pmu_aliases(const Pmu& pmu);
Result<PmuAlias> read_pmu_alias(const Pmu& pmu, const std::string& name);

}  // namespace prof
