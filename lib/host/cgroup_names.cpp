#include "host/cgroup_names.h"

#include "base/text.h"

namespace prof {

// The systemd driver makes RUNTIME-ID.scope. The cgroupfs driver makes ID or RUNTIME-ID, or SLICE:RUNTIME:ID when it
// is handed a path meant for systemd.
std::string_view container_id(std::string_view path) {
  constexpr size_t kIdLength = 64;
  std::string_view leaf = base_name(path);
  if (leaf.ends_with(".scope")) leaf.remove_suffix(6);
  if (leaf.size() < kIdLength) return {};
  const std::string_view runtime = leaf.substr(0, leaf.size() - kIdLength);
  const std::string_view id = leaf.substr(runtime.size());
  if (!runtime.empty() && !runtime.ends_with('-') && !runtime.ends_with(':')) return {};
  if (runtime.ends_with("conmon-")) return {};  // the monitor that CRI-O and Podman run beside the container
  return id.find_first_not_of("0123456789abcdef") == std::string_view::npos ? id : std::string_view();
}

bool is_container(std::string_view path, std::string_view name) {
  if (const size_t scheme = name.find("://"); scheme != std::string_view::npos) name.remove_prefix(scheme + 3);
  return !name.empty() && container_id(path).starts_with(name);
}

bool is_unit(std::string_view path, std::string_view name) {
  std::string_view unit = base_name(path);
  // systemd puts an underscore before a name that could be taken for one of the kernel's files.
  if (unit.starts_with('_')) unit.remove_prefix(1);
  const size_t dot = unit.rfind('.');
  if (dot == std::string_view::npos) return false;
  const std::string_view type = unit.substr(dot + 1);
  if (type == "service" || type == "scope" || type == "slice") return name == unit || name == unit.substr(0, dot);
  return name == unit && (type == "socket" || type == "mount" || type == "swap");
}

}  // namespace prof
