// Who hit a trigger's tracepoint, and whom the OOM killer took.
#pragma once

#include "host/cgroup_memory.h"
#include "host/cgroups.h"
#include "host/tracefs.h"
#include "records/sample.h"

namespace prof {

// "in dd (pid 71) on CPU 2". A task that has gone has no name.
std::string describe_hit(const SampleId& hit, const Roots& roots);

// Where oom:mark_victim keeps things in its payload, which differs between kernels.
struct VictimLayout {
  std::optional<size_t> running_tid;
  std::optional<size_t> pid;
  // Old kernels have neither of these.
  std::optional<size_t> comm;
  std::optional<size_t> anon_kb;
};
VictimLayout parse_victim_layout(std::string_view format);
VictimLayout read_victim_layout(const Tracefs& tracefs, u64 tracepoint_id);

// "killing java (pid 90) with 3.0 GB anonymous, in dd (pid 71) on CPU 2". /proc no longer shows the victim's size.
std::string describe_kill(const Sample& hit, const VictimLayout& layout, const Roots& roots);

// Counts the processes of some cgroups that any OOM killer takes. The kernel counts one before its tracepoint.
class OomKillCount {
 public:
  OomKillCount(std::span<const Cgroup> cgroups, const Roots& roots);

  // Since the last call.
  bool has_risen();

 private:
  struct Count {
    std::string path;
    u64 identity = 0;
    u64 kills = 0;
  };

  CgroupMemoryReader reader_;
  std::vector<Count> counts_;
};

}  // namespace prof
