#include "target/members.h"

namespace prof {
namespace {

constexpr u64 kStillMember = ~u64{0};

void begin_membership(Validity& life, u64 since_ns) {
  life = {life.until == kStillMember ? std::min(life.from, since_ns) : since_ns, kStillMember};
}

}  // namespace

void Members::add_thread(u32 pid, u32 tid, u64 since_ns) {
  begin_membership(tasks_[pid].process, since_ns);
  Task& task = tasks_[tid];
  begin_membership(task.thread, since_ns);
  task.exited = false;
}

void Members::add_process(u32 pid, u64 since_ns) {
  add_thread(pid, pid, since_ns);
  tasks_[pid].whole = true;
}

void Members::remove(u32 id, u64 when_ns) {
  const auto found = tasks_.find(id);
  if (found == tasks_.end()) return;
  for (Validity* life : {&found->second.thread, &found->second.process}) life->until = std::min(life->until, when_ns);
  note_exit(id, found->second, when_ns);
}

bool Members::follow(const TaskRecord& task, u64 when_ns) {
  if (task.exit) {
    if (const auto found = tasks_.find(task.tid); found != tasks_.end()) note_exit(task.tid, found->second, when_ns);
    return has(task.pid, task.tid, when_ns);
  }
  if (!inherit_ || !has(task.parent_pid, task.parent_tid, when_ns)) {
    remove(task.tid, when_ns);
    return false;
  }
  task.pid == task.tid ? add_process(task.pid, when_ns) : add_thread(task.pid, task.tid, when_ns);
  return true;
}

// A task that has been reaped, and is on its last way off the CPU, has no id left.
bool Members::has(u32 pid, u32 tid, u64 when_ns) const {
  const auto process = tasks_.find(pid);
  if (process == tasks_.end() || !process->second.process.contains(when_ns) || tid == kNoTask) return false;
  return process->second.whole || has_thread(tid, when_ns);
}

bool Members::has_thread(u32 tid, u64 when_ns) const {
  const auto found = tasks_.find(tid);
  return found != tasks_.end() && found->second.thread.contains(when_ns);
}

bool Members::has_process(u32 pid, u64 when_ns) const {
  const auto found = tasks_.find(pid);
  return found != tasks_.end() && found->second.process.contains(when_ns);
}

bool Members::has_process_since(u32 pid, u64 when_ns) const {
  const auto found = tasks_.find(pid);
  return found != tasks_.end() && found->second.process.until > when_ns;
}

void Members::note_exit(u32 id, Task& task, u64 when_ns) {
  if (!std::exchange(task.exited, true)) exits_.push_back({id, when_ns});
}

void Members::doubt_all(u64 now_ns) {
  for (auto& [id, task] : tasks_) note_exit(id, task, now_ns);
}

void Members::forget_exited(u64 horizon_ns, u64 now_ns, const std::function<bool(u32)>& has_gone) {
  for (size_t left = exits_.size(); left > 0 && exits_.front().due_ns < horizon_ns; --left) {
    const u32 id = exits_.front().id;
    exits_.pop_front();
    const auto found = tasks_.find(id);
    if (found == tasks_.end() || !found->second.exited) continue;
    const u64 until_ns = std::max(found->second.thread.until, found->second.process.until);
    if (until_ns < horizon_ns) {
      tasks_.erase(found);
      continue;
    }
    if (until_ns == kStillMember && has_gone(id)) remove(id, now_ns);
    exits_.push_back({id, now_ns});
  }
}

}  // namespace prof
