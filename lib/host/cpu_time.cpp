#include "host/cpu_time.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "host/task_stat.h"

namespace prof {

u64 read_cpu_ns(const Roots& roots, std::span<const int> pids, bool with_reaped) {
  u64 ticks = 0;
  for (const int pid : pids) {
    const std::string line = read_file(fmt::format("{}/{}/stat", roots.proc, pid)).value_or("");
    const TaskStat stat(line);
    ticks += stat[TaskStat::kUserTicks] + stat[TaskStat::kSystemTicks] + stat[TaskStat::kChildrenUserTicks] +
             stat[TaskStat::kChildrenSystemTicks];
  }
  rusage reaped{};
  if (with_reaped) ::getrusage(RUSAGE_CHILDREN, &reaped);
  return ticks * (kNsPerSecond / ::sysconf(_SC_CLK_TCK)) + to_ns(reaped.ru_utime) + to_ns(reaped.ru_stime);
}

}  // namespace prof
