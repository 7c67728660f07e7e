#include "host/cpus.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace prof {

Result<CpuList> parse_cpu_list(std::string_view text) {
  CpuList cpus;
  std::vector<bool> chosen;
  for (const std::string_view range : split_list(text)) {
    const size_t dash = range.find('-');
    const auto first = parse_u64(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_u64(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= kCpuLimit) {
      return fail_usage(fmt::format("'{}' is not a list of CPUs", text), "write it like 0,2-5");
    }
    chosen.resize(std::max<size_t>(chosen.size(), *last + 1));
    std::fill_n(chosen.begin() + static_cast<long>(*first), *last - *first + 1, true);
  }
  for (size_t cpu = 0; cpu < chosen.size(); ++cpu) {
    if (chosen[cpu]) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

std::string format_cpu_list(const CpuList& cpus) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(cpus[first]) : fmt::format("{}-{}", cpus[first], cpus[last]));
  }
  return join(ranges, ",");
}

Result<CpuList> online_cpus(const Roots& roots) {
  const std::string path = roots.sys + "/devices/system/cpu/online";
  const auto text = read_line(path);
  Result<CpuList> cpus = parse_cpu_list(text.value_or(""));
  if (!cpus || cpus->empty()) return fail(fmt::format("cannot read the online CPUs from {}", path), "mount sysfs");
  return cpus;
}

// The kernel removes this directory with the CPU, and sysfs gives the next one a new inode number.
u64 online_stint(const Roots& roots, int cpu) {
  struct stat status {};
  const std::string path = fmt::format("{}/devices/system/cpu/cpu{}/topology", roots.sys, cpu);
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 1;
}

CpuPlace cpu_place(const Roots& roots, int cpu) {
  const auto number = [&](std::string_view name) {
    const auto value = read_integer(fmt::format("{}/devices/system/cpu/cpu{}/topology/{}", roots.sys, cpu, name));
    return static_cast<int>(std::max<i64>(value.value_or(0), 0));
  };
  return {number("physical_package_id"), number("die_id"), number("core_id")};
}

}  // namespace prof
