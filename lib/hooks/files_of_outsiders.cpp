#include "hooks/files_of_outsiders.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "host/processes.h"
#include "host/task_stat.h"

namespace prof {
namespace {

bool is_forked_from(std::span<const int> parents, int pid, const Roots& roots) {
  const std::string line = read_file(fmt::format("{}/{}/stat", roots.proc, pid)).value_or("");
  const TaskStat stat(line);
  return stat.forked_without_exec() && std::ranges::binary_search(parents, static_cast<int>(stat[TaskStat::kParent]));
}

}  // namespace

FilesOfOutsiders::FilesOfOutsiders(const Membership& members, const Roots& roots) {
  // In this order, a process that the target starts meanwhile is not taken for an outsider.
  const std::vector<int> all = list_processes(roots);
  const std::vector<int> inside = members.processes();
  for (const int pid : all) {
    if (pid == ::getpid() || std::ranges::binary_search(inside, pid)) continue;
    // A server's helpers may never reach the probe. Until one does, the workers that it forks can be timed exactly.
    if (!members.has_cgroups() && is_forked_from(inside, pid, roots)) continue;
    for (const ProcessMapping& mapping : read_mappings(roots, pid).value_or(std::vector<ProcessMapping>())) {
      if ((mapping.protection & PROT_EXEC) == 0) continue;
      inodes_and_devices_.emplace(mapping.inode, makedev(mapping.device_major, mapping.device_minor));
      inodes_and_names_.emplace(mapping.inode, base_name(mapping.path));
    }
  }
}

bool FilesOfOutsiders::may_hold(const ProbedFile& file) const {
  return inodes_and_devices_.contains({file.inode, file.device}) ||
         inodes_and_names_.contains({file.inode, std::string(base_name(file.path))});
}

}  // namespace prof
