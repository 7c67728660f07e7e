// One reading thread's share of the samples, summed by everything that a Profile tells apart.
//
// A sample costs one hash of its raw chain and one table lookup. Addresses are looked up only for a chain not seen
// before in the same address space.
#pragma once

#include "analysis/group_counts.h"
#include "analysis/load_profile.h"
#include "analysis/profile_tables.h"
#include "process/frame_cache.h"
#include "unwind/unwinder.h"

namespace prof {

class SampleCounter {
 public:
  // Without `unwind_tables`, a sample's copy of its stack is ignored.
  SampleCounter(const EventTable& events, const ProcessModel& model, const LoadOptions& options, ProfileTables& tables,
                UnwindTables* unwind_tables);

  void add(const Batch& batch);

  // Their `event` is an index into the recording's events.
  void move_entries_to(std::vector<Profile::Entry>& entries);
  u64 malformed() const { return malformed_; }

 private:
  struct CachedTask {
    u32 pid = 0;
    u32 tid = 0;
    u32 thread = 0;
    TaskState state{.validity = {0, 0}};
  };

  bool wanted() const;
  void count(u32 event, u64 period, u64 when);
  const CachedTask& find_task(u64 when);
  u32 find_cgroup(u32 event);
  StackId find_stack(const Attr& attr, const TaskState& task);

  const EventTable& events_;
  const ProcessModel& model_;
  const LoadOptions& options_;
  ProfileTables& tables_;

  GroupCounts group_counts_{events_};
  Sample sample_;
  size_t sample_event_ = 0;  // whose fields `sample_` holds
  absl::flat_hash_map<Hash128, Profile::Entry, Hash128::Hasher> entries_;
  std::vector<CachedTask> tasks_;
  FrameCache<LocationId> locations_;
  std::optional<Unwinder> unwinder_;
  std::vector<u64> chain_;
  std::optional<StackEnd> unwound_end_;  // of `sample_`
  absl::flat_hash_map<std::pair<u32, u64>, u32> cgroups_;
  std::vector<ChainFrame> frames_;
  std::vector<LocationId> stack_;
  u64 malformed_ = 0;
};

}  // namespace prof
