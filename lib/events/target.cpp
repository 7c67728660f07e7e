#include "events/target.h"

#include <unistd.h>

#include <algorithm>

#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "host/processes.h"

namespace prof {
namespace {

template <typename T>
void sort_without_repeats(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

Result<TaskStatus> find_task(std::string_view kind, int id, const Roots& roots) {
  std::optional<TaskStatus> status = read_task_status(roots, id);
  if (status) return std::move(*status);
  return fail(fmt::format("there is no {} {}", kind, id),
              "it may have exited; inside a container, give the id that the container's own ps shows");
}

Status find_tasks(const TargetRequest& request, const Roots& roots, Target& target) {
  for (const int pid : request.pids) {
    const TaskStatus task = PROF_TRY(find_task("process", pid, roots));
    // A first thread that has exited is a zombie while the others run on.
    if (task.state == 'Z' && list_threads(roots, task.pid).size() < 2) {
      return fail(fmt::format("process {} ({}) has already exited", pid, task.name));
    }
    if (task.pid != pid) {
      target.notices.push_back(make_notice(NoticeKind::ThreadTakenAsProcess, {pid, task.pid}));
    }
    target.processes.push_back(task.pid);
  }
  sort_without_repeats(target.processes);
  target.threads = threads_of(target.processes, roots);
  for (const int tid : request.tids) {
    const TaskStatus task = PROF_TRY(find_task("thread", tid, roots));
    if (task.state == 'Z') return fail(fmt::format("thread {} ({}) has already exited", tid, task.name));
    target.threads.push_back({task.pid, tid});
  }
  sort_without_repeats(target.threads);
  if (target.threads.empty()) return fail(fmt::format("process {} has already exited", request.pids.front()));
  return {};
}

// A server that forks does its work in children, so its first process alone looks idle.
void mention_running_children(Target& target, const Roots& roots) {
  constexpr size_t kMostListed = 32;
  std::vector<std::string> pids;
  for (const TargetThread& thread : target.threads) {
    if (!std::ranges::binary_search(target.processes, thread.pid)) continue;
    for (const int child : list_children(roots, thread.pid, thread.tid)) {
      if (child == ::getpid() || std::ranges::binary_search(target.processes, child)) continue;
      const std::optional<TaskStatus> status = read_task_status(roots, child);
      if (status && status->state != 'Z') pids.push_back(std::to_string(child));
    }
  }
  if (pids.empty()) return;
  const size_t count = pids.size();
  for (const int pid : target.processes) pids.push_back(std::to_string(pid));
  target.notices.push_back(
      make_notice(NoticeKind::ChildrenLeftOut, {count, pids.size() > kMostListed ? "" : join(pids, ",")}));
}

Status require_online(const CpuList& cpus, const CpuList& online) {
  CpuList absent;
  std::set_difference(cpus.begin(), cpus.end(), online.begin(), online.end(), std::back_inserter(absent));
  if (absent.empty()) return {};
  return fail_usage(fmt::format(fmt::runtime(absent.size() == 1 ? "CPU {} is offline or does not exist"
                                                                : "CPUs {} are offline or do not exist"),
                                format_cpu_list(absent)),
                    fmt::format("the online CPUs are {}", format_cpu_list(online)));
}

}  // namespace

std::vector<TargetThread> threads_of(std::span<const int> processes, const Roots& roots) {
  std::vector<TargetThread> threads;
  for (const int pid : processes) {
    for (const int tid : list_threads(roots, pid)) threads.push_back({pid, tid});
  }
  sort_without_repeats(threads);
  return threads;
}

Result<Target> resolve_target(const TargetRequest& request, std::optional<int> workload_pid, const Roots& roots) {
  const bool names_tasks = !request.pids.empty() || !request.tids.empty();
  const bool names_cpus = request.all_cpus || request.cpus;
  if (request.has_cgroups && !names_cpus && (names_tasks || workload_pid)) {
    return fail_usage("cgroups can only be measured CPU-wide",
                      fmt::format("add -a (or -C); the {} then only decides when the run ends",
                                  names_tasks ? "exit of the given tasks" : "command"));
  }

  Target target;
  target.online = PROF_TRY(online_cpus(roots));
  target.cpus = target.online;
  if (names_tasks) PROF_TRY(find_tasks(request, roots, target));

  if (names_tasks && !request.has_cgroups) {
    target.kind = Target::Kind::Attached;
    if (request.inherit && !request.per_thread) mention_running_children(target, roots);
    if (names_cpus) {
      const std::string_view tasks = request.pids.empty() ? "-t" : "-p";
      target.notices.push_back(make_notice(NoticeKind::TasksOverrideCpus, {tasks, request.cpus ? "-C" : "-a"}));
    }
  } else if (workload_pid && !names_cpus) {
    target.kind = Target::Kind::Launched;
    target.threads = {{*workload_pid, *workload_pid}};
  } else {
    target.threads.clear();
    target.processes.clear();
    if (request.cpus) target.cpus = *request.cpus;
    PROF_TRY(require_online(target.cpus, target.online));
    if (request.per_thread) target.notices.push_back(make_notice(NoticeKind::PerThreadIgnored));
  }

  target.per_thread = request.per_thread && target.kind != Target::Kind::CpuWide;
  target.inherit = request.inherit && !target.per_thread;
  target.samples_inherit = request.inherit_given || request.tids.empty() || !request.pids.empty();
  return target;
}

}  // namespace prof
