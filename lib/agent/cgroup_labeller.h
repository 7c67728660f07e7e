// Finds what people call a cgroup, from its path and from the files that container runtimes leave on the node.
#pragma once

#include <map>
#include <optional>

#include "perfdata/metadata.h"

namespace prof {

class CgroupLabeller {
 public:
  // The node's /var and /etc are sought under `host_root`, which is empty for the real root.
  explicit CgroupLabeller(std::string host_root) : root_(std::move(host_root)) {}

  // Empty if the path is all that is known. A container's name is remembered for a while after it is gone.
  std::optional<CgroupLabel> label(const std::string& path);

 private:
  std::optional<CgroupLabel> find_container(std::string_view id, bool in_pod) const;
  std::optional<CgroupLabel> find_pod(std::string_view uid) const;
  template <typename Find>
  std::optional<CgroupLabel> remembered(std::string_view key, Find find);

  std::string root_;
  // By a container's id or a pod's uid. When `recent_` is full it replaces `older_`.
  std::map<std::string, CgroupLabel, std::less<>> recent_;
  std::map<std::string, CgroupLabel, std::less<>> older_;
};

}  // namespace prof
