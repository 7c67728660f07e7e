// How systemd and the container runtimes name their cgroups.
#pragma once

#include <string_view>

namespace prof {

// The id of the container whose cgroup is at `path`; empty for any other cgroup.
std::string_view container_id(std::string_view path);
// `name` is the start of the id, perhaps after a runtime's scheme as Kubernetes prints it: "containerd://3f9a".
bool is_container(std::string_view path, std::string_view name);
// `name` is a unit's whole name, or that of a service, scope or slice without its suffix.
bool is_unit(std::string_view path, std::string_view name);

}  // namespace prof
