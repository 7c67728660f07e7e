#include "events/task_watch.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "host/processes.h"
#include "host/task_stat.h"

namespace prof {
namespace {

struct Life {
  bool exited = false;
  u64 process_threads = 0;
  u64 start_ticks = 0;
};

Result<Life> read_life(const Roots& roots, int id) {
  // The process's own `stat` would add up the times of all its threads.
  const std::string text = PROF_TRY(read_file(fmt::format("{0}/{1}/task/{1}/stat", roots.proc, id)));
  const TaskStat stat(text);
  return Life{stat.has_exited(), stat[TaskStat::kThreads], stat[TaskStat::kStartTicks]};
}

}  // namespace

TaskWatch::TaskWatch(const TargetRequest& request, Roots roots) : roots_(std::move(roots)) {
  const auto add = [&](int id, bool whole_process) {
    if (const Result<Life> life = read_life(roots_, id)) tasks_.push_back({id, whole_process, life->start_ticks});
  };
  for (const int tid : request.tids) add(tid, false);
  for (const int pid : request.pids) {
    if (const auto status = read_task_status(roots_, pid)) add(status->pid, true);
  }
}

bool TaskWatch::is_alive(const Task& task) const {
  const Result<Life> life = read_life(roots_, task.id);
  if (!life) return life.error().errno_value != ENOENT && life.error().errno_value != ESRCH;
  if (life->start_ticks != task.start_ticks) return false;
  return !life->exited || (task.whole_process && life->process_threads > 1);
}

bool TaskWatch::all_gone() {
  for (; !tasks_.empty(); tasks_.pop_back()) {
    const Task& task = tasks_.back();
    // Opened before the check, so that it cannot be a later process's.
    if (!pidfd_ && task.whole_process) pidfd_ = Fd(static_cast<int>(::syscall(SYS_pidfd_open, task.id, 0)));
    if (is_alive(task)) return false;
    pidfd_.reset();
  }
  return true;
}

}  // namespace prof
