#include "profile/cgroup_labels.h"

#include "base/text.h"
#include "host/cgroup_names.h"
#include "profile/sort_keys.h"

namespace prof {
namespace {

const CgroupLabel& label_at_path(const Profile& profile, const std::string& path) {
  static const CgroupLabel kNoLabel;
  const auto found = profile.cgroup_labels.find(path);
  return found == profile.cgroup_labels.end() ? kNoLabel : found->second;
}

std::string name_in_label(const CgroupLabel& label) {
  if (label.pod.empty()) return label.container.empty() ? label.unit : label.container;
  return fmt::format("{}/{}{}{}", label.pod_namespace, label.pod, label.container.empty() ? "" : "/", label.container);
}

// A container whose name was not found goes by the start of its id.
int label_knowledge(const CgroupLabel& label, const std::string& path) {
  return !label.pod.empty() + (!label.container.empty() && path.find(label.container) == std::string::npos);
}

}  // namespace

const CgroupLabel& cgroup_label_of(const Profile& profile, const Profile::Entry& entry) {
  return label_at_path(profile, cgroup_of(profile, entry));
}

std::string cgroup_name_of(const Profile& profile, const Profile::Entry& entry) {
  std::string name = name_in_label(cgroup_label_of(profile, entry));
  return name.empty() ? cgroup_of(profile, entry) : name;
}

std::vector<std::string> cgroup_spellings(const Profile& profile, const std::string& path) {
  constexpr size_t kShortIdLength = 12;
  if (path.empty()) return {};
  const CgroupLabel& label = label_at_path(profile, path);
  std::vector<std::string> spellings = {"/",       name_in_label(label), label.unit, label.container,
                                        label.pod, label.pod_namespace};
  if (!label.pod.empty()) spellings.push_back(label.pod_namespace + "/" + label.pod);
  std::string above;
  for (const std::string_view part : split(path, '/')) {
    if (part.empty()) continue;
    (above += '/') += part;
    const std::string_view stem = part.substr(0, part.rfind('.'));
    const std::string_view id = container_id(part);
    spellings.insert(spellings.end(), {above, above.substr(1), std::string(part), std::string(id),
                                       std::string(id.substr(0, kShortIdLength))});
    if (is_unit(part, stem)) spellings.emplace_back(stem);
  }
  std::erase(spellings, "");
  return spellings;
}

void merge_cgroup_labels(Profile& merged, const Profile& part) {
  for (const auto& [path, label] : part.cgroup_labels) {
    const auto [known, added] = merged.cgroup_labels.try_emplace(path, label);
    if (!added && label_knowledge(label, path) > label_knowledge(known->second, path)) known->second = label;
  }
}

}  // namespace prof
