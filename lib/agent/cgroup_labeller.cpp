#include "agent/cgroup_labeller.h"

// RapidJSON's stack adds to a null pointer before its first allocation.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/document.h>
#include <rapidjson/pointer.h>
#ifdef __clang__
#pragma clang attribute pop
#endif
#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "host/cgroup_names.h"

namespace prof {
namespace {

constexpr size_t kLabelsPerGeneration = 1024;
constexpr size_t kLargestStateFile = 8 << 20;
constexpr size_t kLongestLabel = 256;
constexpr size_t kShortContainerId = 12;

// "podUID" under the cgroupfs driver, and "kubepods-burstable-podUID.slice", with "_" for "-", under systemd's.
std::string pod_uid_in(std::string_view part) {
  part = part.substr(0, part.find(".slice"));
  const size_t at = part.rfind("pod");
  if (at == std::string_view::npos || (at != 0 && part[at - 1] != '-')) return {};
  std::string uid(part.substr(at + 3));
  std::ranges::replace(uid, '_', '-');
  // A static pod has a hash of 32 digits in place of a UUID.
  return uid.size() >= 32 && uid.find_first_not_of("0123456789abcdef-") == std::string::npos ? uid : "";
}

// A slice only groups units, so it is not one here.
std::string_view unit_in(std::string_view part) {
  if (part.starts_with('_')) part.remove_prefix(1);
  return is_unit(part, part) && !part.ends_with(".slice") ? part : std::string_view();
}

std::vector<std::string> names_in(const std::string& directory) {
  return list_directory(directory).value_or(std::vector<std::string>());
}

// Null if the file is missing, damaged, or lacks the text `needed`.
rapidjson::Document read_state_file(const std::string& path, std::string_view needed = {}) {
  rapidjson::Document document;
  const Result<Fd> fd = open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat status {};
  if (!fd || ::fstat(fd->get(), &status) != 0 || !S_ISREG(status.st_mode)) return document;
  const Result<std::string> text = read_to_end(fd->get(), kLargestStateFile);
  if (text && text->find(needed) != std::string::npos)
    document.Parse<rapidjson::kParseIterativeFlag>(text->data(), text->size());
  return document;
}

std::string_view state_text(const rapidjson::Value& value, const char* pointer) {
  const rapidjson::Value* found = rapidjson::Pointer(pointer).Get(value);
  return found && found->IsString() ? std::string_view(found->GetString(), found->GetStringLength()) : "";
}

// The kubelet links POD_NAMESPACE_CONTAINER-ID.log to each container's log. None of the three names may hold a "_".
std::optional<CgroupLabel> kubelets_container(const std::string& root, std::string_view id) {
  const std::string ending = fmt::format("-{}.log", id);
  for (const std::string& name : names_in(root + "/var/log/containers")) {
    if (!name.ends_with(ending)) continue;
    const std::vector<std::string_view> parts = split(std::string_view(name.data(), name.size() - ending.size()), '_');
    if (parts.size() != 3) continue;
    return CgroupLabel{
        .container = std::string(parts[2]), .pod = std::string(parts[0]), .pod_namespace = std::string(parts[1])};
  }
  return std::nullopt;
}

std::string dockers_name(const std::string& root, std::string_view id) {
  const rapidjson::Document daemon = read_state_file(root + "/etc/docker/daemon.json");
  const std::string_view moved = state_text(daemon, "/data-root");
  const rapidjson::Document config = read_state_file(
      fmt::format("{}{}/containers/{}/config.v2.json", root, moved.empty() ? "/var/lib/docker" : moved, id));
  const std::string_view name = state_text(config, "/Name");
  return std::string(name.substr(name.starts_with('/') ? 1 : 0, kLongestLabel));
}

// Each storage driver has a list, and a second for the containers that were started with --rm.
std::string podmans_name(const std::string& root, std::string_view id) {
  const std::string storage = root + "/var/lib/containers/storage";
  for (const std::string& driver : names_in(storage)) {
    if (!driver.ends_with("-containers")) continue;
    for (const char* file : {"containers.json", "volatile-containers.json"}) {
      const rapidjson::Document list = read_state_file(fmt::format("{}/{}/{}", storage, driver, file), id);
      if (!list.IsArray()) continue;
      for (const rapidjson::Value& container : list.GetArray()) {
        if (state_text(container, "/id") == id)
          return std::string(state_text(container, "/names/0").substr(0, kLongestLabel));
      }
    }
  }
  return {};
}

}  // namespace

// A runtime's own name for a container in a pod changes at each restart, so only the kubelet's is of use.
std::optional<CgroupLabel> CgroupLabeller::find_container(std::string_view id, bool in_pod) const {
  if (std::optional<CgroupLabel> label = kubelets_container(root_, id); label || in_pod) return label;
  std::string name = dockers_name(root_, id);
  if (name.empty()) name = podmans_name(root_, id);
  if (name.empty()) return std::nullopt;
  return CgroupLabel{.container = std::move(name)};
}

// The kubelet keeps a pod's logs in NAMESPACE_POD_UID.
std::optional<CgroupLabel> CgroupLabeller::find_pod(std::string_view uid) const {
  for (const std::string& name : names_in(root_ + "/var/log/pods")) {
    const std::vector<std::string_view> parts = split(name, '_');
    if (parts.size() == 3 && parts[2] == uid)
      return CgroupLabel{.pod = std::string(parts[1]), .pod_namespace = std::string(parts[0])};
  }
  return std::nullopt;
}

// A miss is not remembered: a container runs for a moment before its runtime has written all its files.
template <typename Find>
std::optional<CgroupLabel> CgroupLabeller::remembered(std::string_view key, Find find) {
  if (const auto known = recent_.find(key); known != recent_.end()) return known->second;
  const auto old = older_.find(key);
  std::optional<CgroupLabel> label = old != older_.end() ? std::optional(old->second) : find();
  if (!label) return std::nullopt;
  if (recent_.size() >= kLabelsPerGeneration) older_ = std::exchange(recent_, {});
  recent_.emplace(key, *label);
  return label;
}

// From the root inwards, so that of nested containers the innermost with a name counts.
std::optional<CgroupLabel> CgroupLabeller::label(const std::string& path) {
  CgroupLabel label;
  std::vector<std::string> units;  // "user@1000.service/db.service" is not the system's db.service
  bool in_pod = false;
  bool in_container = false;
  for (const std::string_view part : split(path, '/')) {
    if (const std::string uid = pod_uid_in(part); !uid.empty()) {
      in_pod = true;
      label = remembered(uid, [&] { return find_pod(uid); }).value_or(label);
    }
    if (const std::string_view id = container_id(part); !id.empty()) {
      in_container = true;
      if (const auto found = remembered(id, [&] { return find_container(id, in_pod); })) {
        if (label.pod.empty() || !found->pod.empty()) label = *found;
      } else if (label == CgroupLabel()) {
        label.container = id.substr(0, kShortContainerId);
      }
    } else if (constexpr std::string_view kLxc = "lxc.payload."; part.starts_with(kLxc) && label.pod.empty()) {
      in_container = true;
      label.container = part.substr(kLxc.size());
    } else if (const std::string_view unit = unit_in(part); !unit.empty() && !in_container && !in_pod) {
      units.emplace_back(unit);
    }
  }
  label.unit = join(units, "/");
  if (label == CgroupLabel()) return std::nullopt;
  return label;
}

}  // namespace prof
