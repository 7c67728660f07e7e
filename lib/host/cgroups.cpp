#include "host/cgroups.h"

#include <dirent.h>
#include <regex.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"
#include "host/cgroup_id.h"
#include "host/cgroup_names.h"

namespace prof {
namespace {

constexpr size_t kMostCandidates = 12;

// "/a/b", or "" for the root, so that paths join by concatenation. ".." is dropped: mountinfo begins a root with it
// when the mount reaches above this process's cgroup namespace, and such a mount is as near the true root as we get.
std::string tidy(std::string_view path) {
  std::string result;
  for (const std::string_view part : split(path, '/')) {
    if (!part.empty() && part != "." && part != "..") result.append("/").append(part);
  }
  return result;
}

// What is left of the tidy `path` under the tidy `top`.
std::optional<std::string> beneath(std::string_view top, std::string_view path) {
  if (!path.starts_with(top) || (path.size() > top.size() && path[top.size()] != '/')) return std::nullopt;
  return std::string(path.substr(top.size()));
}

std::optional<Cgroup> cgroup_in(const Mount& mount, const std::string& relative) {
  const std::string directory = mount.directory + relative;
  const auto id = cgroup_id_at(directory);
  if (!id) return std::nullopt;
  const std::string path = tidy(mount.root) + relative;
  if (path.empty()) return Cgroup{"/", "/", directory, *id};
  return Cgroup{path.substr(1), path, directory, *id};
}

std::vector<std::string> subdirectories(const std::string& directory) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(directory.c_str()), ::closedir);
  while (const dirent* entry = stream ? ::readdir(stream.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && name != "." && name != "..") {
      names.emplace_back(name);
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

bool same_hierarchy(const Mount& a, const Mount& b) {
  return a.type == b.type && a.has_option("perf_event") == b.has_option("perf_event");
}

std::string list_of(std::string_view heading, std::span<const Cgroup> cgroups) {
  std::string text(heading);
  for (const Cgroup& cgroup : cgroups.first(std::min(cgroups.size(), kMostCandidates))) {
    text += "\n  " + printable(cgroup.path);
  }
  if (cgroups.size() > kMostCandidates) text += fmt::format("\n  and {} more", cgroups.size() - kMostCandidates);
  return text;
}

// For a name that is missing: the cgroups with a similar last component, else all, the shallowest first.
std::string candidates_for(std::string_view name, std::vector<Cgroup> cgroups) {
  const auto stem = [](std::string_view path) {
    const std::string_view leaf = base_name(path);
    return std::string(leaf.substr(0, leaf.rfind('.')));
  };
  const auto depth = [](const Cgroup& cgroup) { return std::count(cgroup.path.begin(), cgroup.path.end(), '/'); };
  std::stable_sort(cgroups.begin(), cgroups.end(), [&](const auto& a, const auto& b) { return depth(a) < depth(b); });

  std::vector<std::string> stems;
  stems.reserve(cgroups.size());
  for (const Cgroup& cgroup : cgroups) stems.push_back(stem(cgroup.path));
  const std::string wanted = stem(tidy(name));
  const auto nearest = nearest_name(wanted, stems);
  std::vector<Cgroup> similar;
  for (size_t i = 0; i < cgroups.size() && !wanted.empty(); ++i) {
    if (stems[i] == nearest || stems[i].find(wanted) != std::string::npos) similar.push_back(cgroups[i]);
  }
  return similar.empty() ? list_of("these exist:", cgroups) : list_of("these are similar:", similar);
}

}  // namespace

Result<CgroupTree> CgroupTree::find(const Roots& roots) {
  std::vector<Mount> mounts = PROF_TRY(read_mounts(roots));
  std::erase_if(mounts, [](const Mount& mount) { return mount.type != "cgroup" && mount.type != "cgroup2"; });
  // Among the mounts of one hierarchy the widest is best, and then the one that agrees with /proc/PID/cgroup.
  const auto rank = [](const Mount& mount) {
    return std::tuple(!mount.has_option("perf_event"), tidy(mount.root).size(), mount.root != "/");
  };
  const Mount* best = nullptr;
  for (const Mount& mount : mounts) {
    if (mount.type == "cgroup" && !mount.has_option("perf_event")) continue;
    if (cgroup_id_at(mount.directory) && (!best || rank(mount) < rank(*best))) best = &mount;
  }
  if (!best) {
    return fail("no cgroup hierarchy for perf events is mounted",
                "mount cgroup2 (mount -t cgroup2 none DIR), or cgroup v1 with the perf_event controller");
  }
  return CgroupTree(*best, mounts);
}

std::optional<Cgroup> CgroupTree::at_path(std::string_view name) const {
  const std::string path = tidy(name);
  const auto from_root = [&](std::string_view full) {
    const auto relative = beneath(tidy(mount_.root), full);
    return relative ? cgroup_in(mount_, *relative) : std::nullopt;
  };
  if (!name.starts_with('/')) {
    auto found = cgroup_in(mount_, path);
    return found ? found : from_root(path);
  }
  // Later mounts first, since one may be inside another.
  for (auto mount = mounts_.rbegin(); mount != mounts_.rend(); ++mount) {
    const auto relative = beneath(tidy(mount->directory), path);
    if (!relative) continue;
    return same_hierarchy(*mount, mount_) ? cgroup_in(*mount, *relative) : from_root(tidy(mount->root) + *relative);
  }
  auto found = from_root(path);
  return found ? found : cgroup_in(mount_, path);
}

Result<Cgroup> CgroupTree::resolve(std::string_view name) const {
  const auto parts = split(name, '/');
  if (name.empty() || std::find(parts.begin(), parts.end(), "..") != parts.end()) {
    return fail_usage(fmt::format("'{}' is not a cgroup's name", printable(name)),
                      fmt::format("give its path under {}, without '..'", mount_.directory));
  }
  std::vector<Cgroup> found;
  if (auto exact = at_path(name)) {
    found.push_back(std::move(*exact));
  } else {
    for (const Cgroup& cgroup : listing()) {
      if (!is_unit(cgroup.path, name) && !is_container(cgroup.path, name)) continue;
      // A runtime inside a container may repeat the container's own cgroup beneath it.
      const std::string_view id = container_id(cgroup.path);
      const bool repeated = !found.empty() && !id.empty() && id == container_id(found.back().path) &&
                            is_within(cgroup.path, found.back().path);
      if (!repeated) found.push_back(cgroup);
    }
  }
  if (found.empty()) {
    return fail(fmt::format("no cgroup, systemd unit or container is named '{}' in {}", printable(name),
                            printable(mount_.directory)),
                candidates_for(name, listing()));
  }
  if (found.size() > 1) {
    return fail(fmt::format("the cgroup name '{}' is ambiguous", printable(name)), list_of("give one of:", found));
  }
  found.front().name = name;
  return std::move(found.front());
}

std::optional<std::string> directory_in(const Mount& mount, const std::string& path) {
  const auto relative = beneath(tidy(mount.root), path);
  return relative ? std::optional(mount.directory + *relative) : std::nullopt;
}

std::vector<Cgroup> CgroupTree::all() const { return cgroups_in(mount_); }

std::vector<Cgroup> list_every_cgroup(const Roots& roots) {
  const Result<CgroupTree> tree = CgroupTree::find(roots);
  return tree ? tree->all() : std::vector<Cgroup>();
}

std::vector<Cgroup> cgroups_in(const Mount& mount) {
  std::vector<Cgroup> cgroups;
  std::vector<std::string> pending{""};
  while (!pending.empty()) {
    const std::string relative = std::move(pending.back());
    pending.pop_back();
    auto cgroup = cgroup_in(mount, relative);
    if (!cgroup) continue;
    const auto children = subdirectories(cgroup->directory);
    for (auto child = children.rbegin(); child != children.rend(); ++child) pending.push_back(relative + "/" + *child);
    cgroups.push_back(std::move(*cgroup));
  }
  return cgroups;
}

const std::vector<Cgroup>& CgroupTree::listing() const {
  if (!listing_) listing_ = all();
  return *listing_;
}

Result<std::vector<Cgroup>> CgroupTree::matching(const std::string& pattern) const {
  regex_t regex;
  if (const int code = ::regcomp(&regex, pattern.c_str(), REG_EXTENDED)) {
    std::array<char, 128> cause{};
    ::regerror(code, &regex, cause.data(), cause.size());
    return fail_usage(fmt::format("'{}' is not a regular expression: {}", printable(pattern), cause.data()),
                      "the syntax is that of grep -E, not the shell's: any text is .*");
  }
  const std::unique_ptr<regex_t, void (*)(regex_t*)> owner(&regex, ::regfree);
  const auto matches = [&](const std::string& text) {
    regmatch_t match{};
    return ::regexec(&regex, text.c_str(), 1, &match, 0) == 0 && match.rm_so == 0;
  };
  std::vector<Cgroup> found;
  for (const Cgroup& cgroup : listing()) {
    const std::string in_mount = cgroup.directory.substr(mount_.directory.size());
    // With the slash only when the pattern has one, or "[^a]" would match every path.
    const bool absolute = pattern.starts_with('/') || pattern.starts_with("^/");
    if (absolute ? matches(cgroup.path) || matches(cgroup.directory)
                 : matches(cgroup.name) || (!in_mount.empty() && matches(in_mount.substr(1)))) {
      found.push_back(cgroup);
    }
  }
  if (!found.empty()) return found;
  return fail(fmt::format("no cgroup's path in {} begins with a match of '{}'", printable(mount_.directory),
                          printable(pattern)),
              candidates_for("", listing()));
}

bool still_exists(const Cgroup& cgroup) { return cgroup_id_at(cgroup.directory) == cgroup.id; }

bool is_within(std::string_view path, std::string_view top) { return top == "/" || beneath(top, path); }

}  // namespace prof
