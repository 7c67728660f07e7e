// The tables of a Profile that all reading threads add to. Each thread keeps caches in front of them, so the lock is
// taken once for each distinct thing, not once for each sample.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <mutex>

#include "process/process_model.h"
#include "profile/digest_table.h"
#include "profile/profile.h"

namespace prof {

inline Hash128 key_of_place(Place place) {
  return {spread_bits(place.offset + (u64{place.image} << 40)), u64{place.image} + 1};
}

// Stacks that one thread has gathered, to be given their ids all at once.
class StackBatch {
 public:
  void add(std::span<const LocationId> locations, StackEnd end);
  size_t size() const { return stacks_.size(); }

 private:
  friend class ProfileTables;
  struct Stack {
    Hash128 key;
    u32 size = 0;
    StackEnd end = StackEnd::Unchecked;
  };
  std::vector<Stack> stacks_;
  std::vector<LocationId> locations_;
};

class ProfileTables {
 public:
  // `profile` starts without locations, stacks, threads and cgroups. Locations get their image and offset here, and
  // their frames once all are known.
  explicit ProfileTables(Profile& profile) : profile_(profile) { cgroup({}); }

  const Profile& profile() const { return profile_; }

  LocationId location(Place place);
  StackId stack(std::span<const LocationId> locations, StackEnd end);
  // Empties `batch`, and appends the id of each of its stacks. Unless told to wait, it does nothing while another
  // thread is adding stacks.
  void add_stacks(StackBatch& batch, std::vector<StackId>& ids, bool wait);
  // Frees memory. A stack that is added again afterwards gets a second id.
  void forget_stacks() { stacks_ = {}; }
  u32 thread(Profile::Thread thread);
  u32 cgroup(std::string_view path);
  u32 detail(std::string_view text);

 private:
  StackId intern(Hash128 key, std::span<const LocationId> locations, StackEnd end);

  Profile& profile_;
  std::mutex stacks_mutex_;
  DigestTable<StackId> stacks_;
  std::mutex mutex_;  // for the rest
  DigestTable<LocationId> locations_;
  absl::flat_hash_map<std::tuple<u32, u32, u32, u64, std::string>, u32> threads_;
  absl::flat_hash_map<std::string, u32> cgroups_;
  DigestTable<u32> details_;
};

// Sets each event's total to that of its entries.
void sum_event_totals(Profile& profile);

// The slices part where --time's percentages do. They may start before the clock's zero, modulo 2^64.
inline u16 slice_at(const Profile& profile, u64 time_ns) {
  const auto [first_ns, last_ns] = profile.times;
  if (profile.slices == 1 || static_cast<i64>(time_ns - first_ns) <= 0) return 0;
  if (time_ns - first_ns >= last_ns - first_ns) return static_cast<u16>(profile.slices - 1);
  return static_cast<u16>(__uint128_t{time_ns - first_ns} * profile.slices / (last_ns - first_ns));
}

}  // namespace prof
