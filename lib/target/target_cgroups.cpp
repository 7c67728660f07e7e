#include "target/target_cgroups.h"

#include <sys/stat.h>

#include <set>

#include "base/file.h"
#include "base/text.h"
#include "host/perf_cgroup.h"
#include "host/processes.h"

namespace prof {
namespace {

constexpr size_t kMostUnplacedCgroups = 1024;

bool in_first_cgroup_namespace(const Roots& roots) {
  constexpr ino_t kFirstNamespace = 0xeffffffb;  // PROC_CGROUP_INIT_INO
  struct stat status {};
  return ::stat((roots.proc + "/self/ns/cgroup").c_str(), &status) != 0 || status.st_ino == kFirstNamespace;
}

}  // namespace

TargetCgroups::TargetCgroups(std::vector<std::string> paths, const Roots& roots)
    : paths_(std::move(paths)), roots_(roots) {
  if (in_first_cgroup_namespace(roots)) our_root_ = "";
}

std::vector<size_t> TargetCgroups::targets_over(std::string_view path) const {
  std::vector<size_t> targets;
  for (size_t index = 0; index < paths_.size(); ++index) {
    if (is_within(path, paths_[index])) targets.push_back(index);
  }
  return targets;
}

std::vector<Cgroup> TargetCgroups::look() {
  std::vector<Cgroup> cgroups = list_every_cgroup(roots_);
  std::erase_if(cgroups, [&](const Cgroup& cgroup) {
    return known_.try_emplace(cgroup.id, Known{cgroup.path, targets_over(cgroup.path)}).first->second.inside.empty();
  });
  return cgroups;
}

bool TargetCgroups::learn(const CgroupRecord& record) {
  if (unplaced_.size() >= kMostUnplacedCgroups) unplaced_.clear();
  unplaced_[record.id] = record.path;
  if (!our_root_) look();
  place_new_cgroups();
  return known_.contains(record.id);
}

void TargetCgroups::place_new_cgroups() {
  for (const auto& [id, path] : unplaced_) {
    const Known* known = find(id);
    if (!our_root_ && known != nullptr && !known->path.empty() && path.ends_with(known->path))
      our_root_ = path.substr(0, path.size() - known->path.size());
  }
  if (!our_root_) return;
  for (const auto& [id, path] : std::exchange(unplaced_, {})) {
    const std::string ours = path.starts_with(*our_root_ + "/") ? path.substr(our_root_->size()) : "";
    known_.try_emplace(id, Known{ours, targets_over(ours)});
  }
}

const TargetCgroups::Known* TargetCgroups::find(u64 id) const {
  const auto found = known_.find(id);
  return found == known_.end() ? nullptr : &found->second;
}

TargetCgroups::Known& TargetCgroups::resolve(u64 id) {
  if (!known_.contains(id)) {
    look();
    place_new_cgroups();
  }
  return known_.try_emplace(id, Known{"", targets_over("")}).first->second;
}

std::vector<u64> TargetCgroups::forget_removed(u64 before_ns, u64 now_ns) {
  std::vector<u64> forgotten = removed_.take(known_, before_ns, now_ns, roots_);
  for (const u64 id : forgotten) known_.erase(id);
  return forgotten;
}

std::optional<bool> TargetCgroups::holds(u32 pid) const {
  const std::optional<PerfCgroup> cgroup = read_perf_cgroup(roots_, std::to_string(pid));
  // cgroup v1 shows every exiting task in its root, and cgroup2 marks the path of one that has outlived its cgroup.
  if (!cgroup || (!cgroup->unified && cgroup->path == "/") || cgroup->path.ends_with(" (deleted)")) return std::nullopt;
  return !targets_over(cgroup->path).empty();
}

std::vector<int> TargetCgroups::processes_in(std::span<const Cgroup> cgroups) const {
  std::set<int> pids;
  for (const Cgroup& cgroup : cgroups) {
    // A threaded cgroup lists only threads.
    const Result<std::string> processes = read_file(cgroup.directory + "/cgroup.procs");
    const std::string ids = processes ? *processes : read_file(cgroup.directory + "/cgroup.threads").value_or("");
    for (const std::string_view word : split_words(ids)) {
      const auto id = static_cast<int>(parse_u64(word).value_or(0));
      pids.insert(processes ? id : read_task_status(roots_, id).value_or(TaskStatus()).pid);
    }
  }
  pids.erase(0);  // those outside our PID namespace
  return {pids.begin(), pids.end()};
}

}  // namespace prof
