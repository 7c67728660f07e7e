#include "binaries/process_roots.h"

#include <unistd.h>

#include <array>
#include <climits>

#include "base/file.h"
#include "base/units.h"
#include "host/processes.h"

namespace prof {
namespace {

// Long enough for the records that other CPUs still have of the process.
constexpr u64 kLingerNs = kNsPerSecond;
constexpr size_t kMostDepartures = 4096;
constexpr int kMostAncestors = 32;

std::string chroot_prefix(const std::string& link) {
  std::array<char, PATH_MAX> target{};
  const ssize_t length = ::readlink(link.c_str(), target.data(), target.size());
  return length > 1 ? std::string(target.data(), length) : std::string();
}

}  // namespace

void ProcessRoots::observe(const Sideband& record) {
  if (const auto* task = std::get_if<TaskRecord>(&record); task && task->pid == task->tid) {
    if (task->exit) {
      depart(task->pid, task->time_ns);
    } else {
      fork(*task);
    }
  } else if (const auto* comm = std::get_if<CommRecord>(&record); comm && comm->exec) {
    Process& process = processes_[comm->pid];
    process.files.clear();
    process.exit_time_ns.reset();  // an exec by another thread ends the first one
    process.outlives_leader = false;
  }
}

void ProcessRoots::fork(const TaskRecord& task) {
  Process& child = processes_[task.pid];
  if (child.exit_time_ns && *child.exit_time_ns < task.time_ns) child = {};  // the pid has been reused
  child.parent = task.parent_pid;
  const auto parent = processes_.find(task.parent_pid);
  if (task.already_running || parent == processes_.end()) return;
  (child.root ? child.earlier_root : child.root) = parent->second.root;
  child.root_changed_ns = monotonic_ns();
  if (child.files.empty() && !child.exit_time_ns) child.files = parent->second.files;
}

void ProcessRoots::depart(u32 pid, u64 time_ns) {
  Process& process = processes_[pid];
  process.exit_time_ns = time_ns;
  process.outlives_leader = false;
  process.files = {};
  departures_.push_back({pid, time_ns, monotonic_ns()});
}

std::string ProcessRoots::refresh(u32 pid, u32 tid) {
  std::string task = fmt::format("{}/{}", roots_.proc, tid);
  Result<RootKey> key = read_root_key(task);
  if (!key) {
    // The thread may have exited, even the first, while others run on.
    for (const int other : list_threads(roots_, static_cast<int>(pid))) {
      task = fmt::format("{}/{}", roots_.proc, other);
      key = read_root_key(task);
      if (key || key.error().errno_value != ENOENT) break;
    }
  }
  if (!key) return {};
  Process& process = processes_[pid];
  if (process.root && process.root->key == *key) return task;
  const auto known = open_roots_.find(*key);
  Root root = known == open_roots_.end() ? nullptr : known->second.lock();
  if (!root) root = open_root(task);
  if (root) process.earlier_root = std::exchange(process.root, std::move(root));
  process.root_changed_ns = monotonic_ns();
  return task;
}

ProcessRoots::Root ProcessRoots::open_root(const std::string& task) {
  if (open_roots_.size() > most_roots_) return nullptr;
  const Result<RootKey> key = read_root_key(task);
  Result<RootDirectory> directory = RootDirectory::guarded(task, guard_);
  std::string prefix = chroot_prefix(task + "/root");
  if (!key || !directory || read_root_key(task).value_or(RootKey{}) != *key) return nullptr;
  auto root = std::make_shared<const ProcessRoot>(
      ProcessRoot{*key, std::make_shared<RootDirectory>(std::move(*directory)), std::move(prefix)});
  open_roots_[*key] = root;
  return root;
}

std::vector<ProcessRoots::Root> ProcessRoots::lineage(u32 pid) const {
  std::vector<Root> roots;
  auto process = processes_.find(pid);
  for (int depth = 0; depth < kMostAncestors && process != processes_.end(); ++depth) {
    for (const Root& root : {process->second.root, process->second.earlier_root}) {
      if (root && std::find(roots.begin(), roots.end(), root) == roots.end()) roots.push_back(root);
    }
    if (process->second.parent == 0) break;
    process = processes_.find(process->second.parent);
  }
  return roots;
}

void ProcessRoots::add_mapping(u32 pid, const HeldFiles::File& file) {
  Process& process = processes_[pid];
  if (process.exit_time_ns) return;
  std::erase_if(process.files, [&](const auto& held) {
    return held.expired() || !(held.owner_before(file) || file.owner_before(held));
  });
  process.files.push_back(file);
}

std::set<const HeldFile*> ProcessRoots::mapped_files() const {
  std::set<const HeldFile*> files;
  for (const auto& [pid, process] : processes_) {
    for (const auto& file : process.files) files.insert(file.lock().get());
  }
  return files;
}

// A zombie lists its first thread and no other.
void ProcessRoots::revive_if_threads_remain(u32 pid, Process& process) const {
  process.outlives_leader = !is_reaped(pid) && list_threads(roots_, static_cast<int>(pid)).size() > 1;
  if (process.outlives_leader) process.exit_time_ns.reset();
}

std::map<u32, RootKey> ProcessRoots::find_running() {
  std::map<u32, RootKey> running;
  const u64 now_ns = monotonic_ns();
  for (auto& [pid, process] : processes_) {
    if (process.exit_time_ns || process.outlives_leader) {
      revive_if_threads_remain(pid, process);
      if (!process.outlives_leader && !process.exit_time_ns) depart(pid, 0);
    } else if (pid == 0 || is_reaped(pid)) {
      depart(pid, 0);
    }
    if (process.exit_time_ns) continue;
    if (now_ns - process.root_changed_ns > kLingerNs) process.earlier_root = nullptr;
    running[pid] = process.root ? process.root->key : RootKey{};
  }
  return running;
}

void ProcessRoots::expire(size_t most_roots) {
  most_roots_ = most_roots;
  if (processes_.size() > next_sweep_) {
    // For exits whose records were lost, or came before the process's other records.
    for (const auto& [pid, process] : processes_) {
      if (!process.exit_time_ns && is_reaped(pid)) depart(pid, 0);
    }
    next_sweep_ = processes_.size() + kMostDepartures;
  }
  const auto too_many_roots = [&] {
    if (open_roots_.size() < most_roots) return false;
    std::erase_if(open_roots_, [](const auto& entry) { return entry.second.expired(); });
    return open_roots_.size() >= most_roots;
  };
  const u64 now_ns = monotonic_ns();
  while (too_many_roots() || departures_.size() > kMostDepartures ||
         (!departures_.empty() && now_ns - departures_.front().seen_ns > kLingerNs)) {
    if (departures_.empty()) return;
    const auto process = processes_.find(departures_.front().pid);
    if (process != processes_.end() && process->second.exit_time_ns == departures_.front().exit_time_ns) {
      revive_if_threads_remain(process->first, process->second);
      if (process->second.exit_time_ns) processes_.erase(process);
    }
    departures_.pop_front();
  }
}

}  // namespace prof
