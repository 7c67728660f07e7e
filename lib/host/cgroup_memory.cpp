#include "host/cgroup_memory.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "host/cgroups.h"

namespace prof {
namespace {

// v2 writes "max" for no limit, and v1 the largest multiple of a page.
std::optional<u64> read_byte_count(const std::string& path) {
  const auto bytes = read_integer(path);
  if (!bytes || *bytes < 0 || *bytes >= i64{1} << 62) return std::nullopt;
  return static_cast<u64>(*bytes);
}

void add_paths(const std::optional<Mount>& mount, std::vector<std::string>& paths) {
  if (!mount) return;
  for (Cgroup& cgroup : cgroups_in(*mount)) paths.push_back(std::move(cgroup.path));
}

}  // namespace

CgroupMemoryReader::CgroupMemoryReader(std::span<const Mount> mounts) {
  const auto keep_widest = [](std::optional<Mount>& kept, const Mount& mount) {
    if (!kept || mount.root.size() < kept->root.size()) kept = mount;
  };
  for (const Mount& mount : mounts) {
    if (mount.type == "cgroup2") keep_widest(unified_, mount);
    if (mount.type == "cgroup" && mount.has_option("memory")) keep_widest(v1_, mount);
  }
}

std::optional<std::string> CgroupMemoryReader::controller_directory(const std::string& path) const {
  const std::optional<Mount>& mount = v1_ ? v1_ : unified_;
  return mount ? directory_in(*mount, path) : std::nullopt;
}

std::vector<std::string> CgroupMemoryReader::paths() const {
  std::vector<std::string> paths;
  add_paths(v1_, paths);
  add_paths(unified_, paths);
  std::sort(paths.begin(), paths.end());
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  // The root of a cgroup namespace is an ordinary cgroup, which the true root's files tell apart.
  const auto root = controller_directory("/");
  if (!root || (v1_ ? read_line(*root + "/release_agent") : std::nullopt) ||
      !read_line(*root + (v1_ ? "/memory.usage_in_bytes" : "/memory.current")))
    std::erase(paths, "/");
  return paths;
}

u64 CgroupMemoryReader::identity(const std::string& path) const {
  for (const std::optional<Mount>* mount : {&v1_, &unified_}) {
    const auto directory = *mount ? directory_in(**mount, path) : std::nullopt;
    if (struct stat status{}; directory && ::stat(directory->c_str(), &status) == 0) return status.st_ino;
  }
  return 0;
}

std::optional<CgroupMemory> CgroupMemoryReader::read_counters(const std::string& path) const {
  CgroupMemory cgroup{path};
  const auto directory = controller_directory(path);
  if (directory) cgroup.usage = read_byte_count(*directory + (v1_ ? "/memory.usage_in_bytes" : "/memory.current"));
  if (cgroup.usage && v1_) {
    if (const auto failures = read_byte_count(*directory + "/memory.failcnt")) cgroup.events["max"] = *failures;
    if (const auto kills = find_figure(read_figures(*directory + "/memory.oom_control"), "oom_kill"))
      cgroup.events["oom_kill"] = *kills;
  } else if (cgroup.usage) {
    cgroup.events = read_figures(*directory + "/memory.events");
  }
  if (const auto unified = unified_ ? directory_in(*unified_, path) : std::nullopt)
    cgroup.pressure = read_pressure_lines(*unified + "/memory.pressure", "memory");
  if (!cgroup.usage && cgroup.pressure.empty()) return std::nullopt;
  return cgroup;
}

void CgroupMemoryReader::add_limits(CgroupMemory& cgroup) const {
  const auto directory = controller_directory(cgroup.path);
  if (!directory) return;
  cgroup.limit = read_byte_count(*directory + (v1_ ? "/memory.limit_in_bytes" : "/memory.max"));
  if (!v1_) cgroup.high = read_byte_count(*directory + "/memory.high");
}

void CgroupMemoryReader::add_breakdown(CgroupMemory& cgroup) const {
  const auto directory = controller_directory(cgroup.path);
  if (!directory) return;
  const MemoryFigures stat = read_figures(*directory + "/memory.stat");
  cgroup.anon = find_figure(stat, v1_ ? "total_rss" : "anon");
  cgroup.file = find_figure(stat, v1_ ? "total_cache" : "file");
  cgroup.swap = v1_ ? find_figure(stat, "total_swap") : read_byte_count(*directory + "/memory.swap.current");
}

}  // namespace prof
