// Cgroups by the names that people know, where a recording has those.
#pragma once

#include "profile/profile.h"

namespace prof {

// Of an entry's cgroup. All its parts are empty if the recording has none.
const CgroupLabel& cgroup_label_of(const Profile& profile, const Profile::Entry& entry);

// "NAMESPACE/POD/CONTAINER", a container's name, a unit, or else the path. Cgroups with one name are shown as one.
// Empty when the recording does not say which cgroup the entry is from.
std::string cgroup_name_of(const Profile& profile, const Profile::Entry& entry);

// The same, made once for each cgroup, for whoever goes through all the entries.
class CgroupNames {
 public:
  explicit CgroupNames(const Profile& profile) : profile_(profile) {}
  const std::string& of(const Profile::Entry& entry) {
    const auto [name, added] = names_.try_emplace({entry.cgroup, entry.event});
    if (added) name->second = cgroup_name_of(profile_, entry);
    return name->second;
  }

 private:
  const Profile& profile_;
  std::map<std::pair<u32, u32>, std::string> names_;
};

// All that --cgroup may call the cgroup at `path`, or one that holds it.
std::vector<std::string> cgroup_spellings(const Profile& profile, const std::string& path);

// Adds the labels of `part`. Where both know a cgroup, the label that says more stays.
void merge_cgroup_labels(Profile& merged, const Profile& part);

}  // namespace prof
