// One reading thread's share of the samples, summed by everything that a Profile tells apart.
//
// A sample costs one hash of its raw chain and one table lookup. Addresses are looked up only for a chain not seen
// before in the same address space.
#pragma once

#include "analysis/load_profile.h"
#include "analysis/profile_tables.h"
#include "analysis/sample_reader.h"
#include "process/frame_cache.h"

namespace prof {

class SampleCounter {
 public:
  SampleCounter(const ReadingContext& context, const LoadOptions& options, ProfileTables& tables);

  void add(const Batch& batch);

  // Their `event` is an index into the recording's events.
  void move_entries_to(std::vector<Profile::Entry>& entries);
  u64 malformed() const { return malformed_; }

 private:
  void count(u32 event, u64 period);
  u32 find_cgroup(u32 event);
  StackId find_stack(const TaskState& task);

  const ReadingContext& context_;
  const LoadOptions& options_;
  ProfileTables& tables_;

  SampleReader reader_{context_};
  const Sample& sample_ = reader_.sample();
  absl::flat_hash_map<Hash128, Profile::Entry, Hash128::Hasher> entries_;
  FrameCache<LocationId> locations_;
  absl::flat_hash_map<std::pair<u32, u64>, u32> cgroups_;
  std::vector<ChainFrame> frames_;
  std::vector<LocationId> stack_;
  u64 malformed_ = 0;
};

}  // namespace prof
