#include "host/cpu_time.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace prof {

u64 read_cpu_ns(const Roots& roots, std::span<const int> pids, bool with_reaped) {
  u64 ticks = 0;
  for (const int pid : pids) {
    const std::string line = read_file(fmt::format("{}/{}/stat", roots.proc, pid)).value_or("");
    const std::vector<std::string_view> fields = split_words(std::string_view(line).substr(line.rfind(')') + 1));
    // The 12th to 15th fields after its name.
    for (size_t index = 11; index < std::min<size_t>(fields.size(), 15); ++index)
      ticks += parse_u64(fields[index]).value_or(0);
  }
  rusage reaped{};
  if (with_reaped) ::getrusage(RUSAGE_CHILDREN, &reaped);
  return ticks * (kNsPerSecond / ::sysconf(_SC_CLK_TCK)) + to_ns(reaped.ru_utime) + to_ns(reaped.ru_stime);
}

}  // namespace prof
