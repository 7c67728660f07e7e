#include "target/already_running.h"

#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "base/notice.h"
#include "base/text.h"
#include "host/processes.h"
#include "records/sideband.h"

namespace prof {
namespace {

// The kernel gives tasks outside our PID namespace the idle task's id, and readers would call them "swapper".
constexpr std::string_view kOutsiders = "[outside-or-idle]";

class Describer {
 public:
  Describer(const RecordedEvent& event, const Roots& roots, Buffer& out, u64 time_ns = 0)
      : event_(event), roots_(roots), out_(out), time_ns_(time_ns) {}

  void kernel(std::span<const KernelModule> modules) {
    const std::optional<KernelAnchor> anchor = read_kernel_anchor(roots_);
    if (!anchor) return;
    const auto above = std::find_if(modules.begin(), modules.end(),
                                    [&](const KernelModule& module) { return module.start > anchor->address; });
    const u64 end = above == modules.end() ? ~u64{0} : above->start;
    kernel_mapping(anchor->address, end - anchor->address, anchor->address, "[kernel.kallsyms]" + anchor->symbol);
    for (const KernelModule& loaded : modules) kernel_module(loaded);
  }

  void kernel_module(const KernelModule& loaded) {
    kernel_mapping(loaded.start, loaded.size, 0, fmt::format("[{}]", loaded.name));
  }

  // False when its mappings are closed to this user.
  bool process(int pid) {
    const std::optional<TaskStatus> status = read_task_status(roots_, pid);
    if (!status) return true;
    const auto id = static_cast<u32>(pid);
    for (const int thread : list_threads(roots_, pid)) {
      const auto tid = static_cast<u32>(thread);
      const u32 parent = tid == id ? static_cast<u32>(status->parent_pid) : id;
      const std::optional<std::string> name = tid == id ? status->name : read_task_name(roots_, pid, thread);
      if (!name) continue;
      add(TaskRecord{false, id, parent, tid, parent, time_ns_, true}, id, tid);
      // Later on, an earlier process may have had its id, and an exec ends that one's mappings.
      add(CommRecord{id, tid, *name, time_ns_ != 0 && tid == id}, id, tid);
    }
    const Result<std::vector<ProcessMapping>> mappings = read_mappings(roots_, pid);
    if (!mappings) return mappings.error().errno_value != EACCES && mappings.error().errno_value != EPERM;
    for (const ProcessMapping& mapping : *mappings) user_mapping(id, mapping);
    return true;
  }

  void outsiders() { add(CommRecord{0, 0, kOutsiders}, 0, 0); }

  void cgroups(const std::optional<std::vector<Cgroup>>& chosen) {
    for (const Cgroup& cgroup : chosen ? *chosen : list_every_cgroup(roots_))
      add(CgroupRecord{cgroup.id, cgroup.path}, 0, 0);
  }

 private:
  void add(const Sideband& record, u32 pid, u32 tid) {
    const u64 id = event_.ids.empty() ? 0 : event_.ids[0];
    encode_sideband(event_.attr, record, {.pid = pid, .tid = tid, .time_ns = time_ns_, .id = id, .cpu = 0}, out_);
  }

  void kernel_mapping(u64 start, u64 size, u64 offset, const std::string& path) {
    add(MapRecord{.pid = kNoTask,
                  .start = start,
                  .size = size,
                  .file_offset = offset,
                  .path = path,
                  .cpu_mode = PERF_RECORD_MISC_KERNEL},
        0, 0);
  }

  void user_mapping(u32 pid, const ProcessMapping& mapping) {
    const bool executable = mapping.protection & PROT_EXEC;
    if (!executable && !event_.attr.mmap_data) return;
    add(MapRecord{.pid = pid,
                  .tid = pid,
                  .start = mapping.start,
                  .size = mapping.end - mapping.start,
                  .file_offset = mapping.file_offset,
                  .device_major = mapping.device_major,
                  .device_minor = mapping.device_minor,
                  .inode = mapping.inode,
                  .protection = mapping.protection,
                  .flags = static_cast<u32>(mapping.shared ? MAP_SHARED : MAP_PRIVATE),
                  .path = mapping.path.empty() ? std::string_view("//anon") : mapping.path,
                  .executable = executable},
        pid, pid);
  }

  const RecordedEvent& event_;
  const Roots& roots_;
  Buffer& out_;
  const u64 time_ns_;
};

}  // namespace

Residents residents_of(const Target& target, const Roots& roots) {
  if (target.kind == Target::Kind::CpuWide) return {.processes = list_processes(roots), .whole_machine = true};
  std::set<int> pids;
  for (const TargetThread& thread : target.threads) pids.insert(thread.pid);
  return {{pids.begin(), pids.end()}};
}

AlreadyRunning describe_already_running(const RecordedEvent& side_band, const Residents& residents,
                                        const Roots& roots) {
  AlreadyRunning described;
  Describer describer(side_band, roots, described.records);
  described.modules = read_kernel_modules(roots);
  describer.kernel(described.modules);
  if (side_band.attr.cgroup) describer.cgroups(residents.cgroups);
  if (residents.whole_machine && in_nested_pid_namespace(roots)) {
    describer.outsiders();
    described.notices.push_back(make_notice(NoticeKind::OutsidePidNamespace, {kOutsiders}));
  }
  std::vector<int> closed;
  for (const int pid : residents.processes) {
    if (!describer.process(pid)) closed.push_back(pid);
  }
  if (!closed.empty()) {
    const std::string name = printable(read_task_name(roots, closed[0], closed[0]).value_or("exited"));
    described.notices.push_back(
        make_notice(NoticeKind::ClosedMappings, {closed[0], name, closed.size() - 1, ::geteuid() == 0}));
  }
  return described;
}

void describe_process(const RecordedEvent& side_band, int pid, u64 time_ns, const Roots& roots, Buffer& out) {
  Describer(side_band, roots, out, time_ns).process(pid);
}

Buffer describe_new_modules(const RecordedEvent& side_band, u64 time_ns, std::vector<KernelModule>& known,
                            const Roots& roots) {
  Buffer records;
  Describer describer(side_band, roots, records, time_ns);
  std::vector<KernelModule> modules = read_kernel_modules(roots);
  for (const KernelModule& loaded : modules) {
    const auto same = [&](const KernelModule& old) { return old.start == loaded.start && old.name == loaded.name; };
    if (std::none_of(known.begin(), known.end(), same)) describer.kernel_module(loaded);
  }
  known = std::move(modules);
  return records;
}

}  // namespace prof
