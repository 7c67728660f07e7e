#include "analysis/profile_tables.h"

namespace prof {

ProfileTables::ProfileTables(Profile& profile) : profile_(profile) {
  for (const Profile::Location& known : profile.locations)
    locations_.try_emplace({known.image, known.offset}, locations_.size());
  for (const Profile::Thread& known : profile.threads)
    threads_.try_emplace({known.pid, known.tid, known.comm}, threads_.size());
  for (const std::string& known : profile.cgroups) cgroups_.try_emplace(known, cgroups_.size());
  cgroup({});
}

LocationId ProfileTables::location(Place place) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = locations_.try_emplace({place.image, place.offset}, profile_.locations.size());
  if (added) profile_.locations.push_back({place.image, place.offset});
  return entry->second;
}

StackId ProfileTables::stack(std::span<const LocationId> locations, StackEnd end) {
  const Hash128 key =
      hash128({reinterpret_cast<const u8*>(locations.data()), locations.size_bytes()}, static_cast<u64>(end));
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = stacks_.try_emplace(key, profile_.stacks.size());
  if (added) {
    profile_.stacks.push_back({profile_.stack_locations.size(), static_cast<u32>(locations.size()), end});
    profile_.stack_locations.insert(profile_.stack_locations.end(), locations.begin(), locations.end());
  }
  return entry->second;
}

u32 ProfileTables::thread(u32 pid, u32 tid, std::string comm) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = threads_.try_emplace({pid, tid, comm}, profile_.threads.size());
  if (added) profile_.threads.push_back({pid, tid, std::move(comm)});
  return entry->second;
}

u32 ProfileTables::cgroup(std::string_view path) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = cgroups_.try_emplace(std::string(path), profile_.cgroups.size());
  if (added) profile_.cgroups.emplace_back(path);
  return entry->second;
}

}  // namespace prof
