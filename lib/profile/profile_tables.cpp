#include "profile/profile_tables.h"

namespace prof {
namespace {

Hash128 key_of_stack(std::span<const LocationId> locations, StackEnd end) {
  Hash128 key = hash128({reinterpret_cast<const u8*>(locations.data()), locations.size_bytes()});
  key.high += static_cast<u64>(end);
  return key;
}

}  // namespace

void StackBatch::add(std::span<const LocationId> locations, StackEnd end) {
  stacks_.push_back({key_of_stack(locations, end), static_cast<u32>(locations.size()), end});
  locations_.insert(locations_.end(), locations.begin(), locations.end());
}

LocationId ProfileTables::location(Place place) {
  const std::lock_guard lock(mutex_);
  const auto [id, added] = locations_.emplace(key_of_place(place));
  if (!added) return id;
  profile_.locations.push_back({place.image, place.offset});
  return id = static_cast<LocationId>(profile_.locations.size() - 1);
}

StackId ProfileTables::stack(std::span<const LocationId> locations, StackEnd end) {
  const Hash128 key = key_of_stack(locations, end);
  const std::lock_guard lock(stacks_mutex_);
  return intern(key, locations, end);
}

void ProfileTables::add_stacks(StackBatch& batch, std::vector<StackId>& ids, bool wait) {
  const auto lock = wait ? std::unique_lock(stacks_mutex_) : std::unique_lock(stacks_mutex_, std::try_to_lock);
  if (!lock) return;
  std::span<const LocationId> locations = batch.locations_;
  for (size_t index = 0; index < batch.size(); ++index) {
    if (const size_t ahead = index + stacks_.kLead; ahead < batch.size()) stacks_.prefetch(batch.stacks_[ahead].key);
    const StackBatch::Stack& stack = batch.stacks_[index];
    ids.push_back(intern(stack.key, locations.first(stack.size), stack.end));
    locations = locations.subspan(stack.size);
  }
  batch.stacks_.clear();
  batch.locations_.clear();
}

StackId ProfileTables::intern(Hash128 key, std::span<const LocationId> locations, StackEnd end) {
  const auto [id, added] = stacks_.emplace(key);
  if (!added) return id;
  id = static_cast<StackId>(profile_.stacks.size());
  reserve_in_huge_pages(profile_.stacks, profile_.stacks.size() + 1);
  reserve_in_huge_pages(profile_.stack_locations, profile_.stack_locations.size() + locations.size());
  profile_.stacks.push_back({profile_.stack_locations.size(), static_cast<u32>(locations.size()), end});
  profile_.stack_locations.insert(profile_.stack_locations.end(), locations.begin(), locations.end());
  return id;
}

u32 ProfileTables::thread(Profile::Thread thread) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] =
      threads_.try_emplace({thread.host, thread.pid, thread.tid, thread.born, thread.comm}, profile_.threads.size());
  if (added) profile_.threads.push_back(std::move(thread));
  return entry->second;
}

u32 ProfileTables::cgroup(std::string_view path) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = cgroups_.try_emplace(std::string(path), profile_.cgroups.size());
  if (added) profile_.cgroups.emplace_back(path);
  return entry->second;
}

u32 ProfileTables::detail(std::string_view text) {
  if (text.empty()) return 0;
  const Hash128 key = hash128(as_bytes(text));
  const std::lock_guard lock(mutex_);
  const auto [id, added] = details_.emplace(key);
  if (!added) return id;
  profile_.details.emplace_back(text);
  return id = static_cast<u32>(profile_.details.size() - 1);
}

void sum_event_totals(Profile& profile) {
  for (Profile::Event& event : profile.events) event.total = {};
  for (const Profile::Entry& entry : profile.entries) profile.events[entry.event].total += entry.weight;
}

}  // namespace prof
