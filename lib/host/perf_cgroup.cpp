#include "host/perf_cgroup.h"

#include <algorithm>

#include "base/file.h"
#include "base/text.h"

namespace prof {

// Each line is "NUMBER:CONTROLLERS:PATH", and that of cgroup2 has no controllers.
std::optional<PerfCgroup> read_perf_cgroup(const Roots& roots, std::string_view process) {
  const std::string text = read_file(fmt::format("{}/{}/cgroup", roots.proc, process)).value_or("");
  std::optional<PerfCgroup> found;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3) continue;
    const std::string path(line.substr(fields[0].size() + fields[1].size() + 2));
    if (std::ranges::count(split(fields[1], ','), "perf_event") != 0) return PerfCgroup{path, false};
    if (fields[1].empty()) found = {path, true};
  }
  return found;
}

}  // namespace prof
