// The tables of a Profile that all reading threads add to. Each thread keeps caches in front of them, so the lock is
// taken once for each distinct thing, not once for each sample.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <mutex>

#include "analysis/profile.h"
#include "base/hash.h"
#include "process/process_model.h"

namespace prof {

class ProfileTables {
 public:
  // Locations get their image and offset here, and their frames once all are known.
  explicit ProfileTables(Profile& profile);

  LocationId location(Place place);
  StackId stack(std::span<const LocationId> locations, StackEnd end);
  u32 thread(u32 pid, u32 tid, std::string comm);
  u32 cgroup(std::string_view path);

 private:
  Profile& profile_;
  std::mutex mutex_;
  absl::flat_hash_map<std::pair<ImageId, u64>, LocationId> locations_;
  absl::flat_hash_map<Hash128, StackId, Hash128::Hasher> stacks_;
  absl::flat_hash_map<std::tuple<u32, u32, std::string>, u32> threads_;
  absl::flat_hash_map<std::string, u32> cgroups_;
};

}  // namespace prof
