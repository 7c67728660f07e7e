// The code that processes outside the target have mapped.
#pragma once

#include <set>

#include "hooks/membership.h"
#include "sites/site.h"

namespace prof {

class FilesOfOutsiders {
 public:
  // prof itself is no outsider.
  FilesOfOutsiders(const Membership& members, const Roots& roots);

  bool may_hold(const ProbedFile& file) const;

 private:
  std::set<std::pair<u64, u64>> inodes_and_devices_;
  // Each overlay has a device of its own, though the containers of one image share their files.
  std::set<std::pair<u64, std::string>> inodes_and_names_;
};

}  // namespace prof
