// One reading thread's share of the samples, summed by everything that a Profile tells apart.
//
// A sample costs one hash of its raw chain and one table lookup. Addresses are looked up only for a chain not seen
// before in the same address space. The lookups of a batch are made together, as each would otherwise wait for memory.
#pragma once

#include "analysis/load_profile.h"
#include "analysis/profile_tables.h"
#include "analysis/sample_reader.h"
#include "process/frame_cache.h"

namespace prof {

class SampleCounter {
 public:
  // `sliced` is the time that the options' slices divide, if there are several.
  SampleCounter(const ReadingContext& context, const LoadOptions& options, ProfileTables& tables,
                std::optional<TimeRange> sliced = {});

  void add(const Batch& batch);

  // After the last batch. Their `event` is an index into the recording's events.
  std::vector<Profile::Entry> take_entries();
  u64 malformed() const { return malformed_; }

 private:
  struct Count {
    u64 period = 0;
    u32 samples = 0;  // moved to the entry before it wraps
    u32 entry = 0;
  };
  struct Postponed {
    Hash128 key;
    u64 period = 0;
    Record record;
  };

  void count_postponed(const Batch& batch);
  Hash128 key_of(u32 event);
  // True when the key is new, and the caller must add its entry.
  bool count(Hash128 key, u64 period);
  void add_entry(u32 event);
  u16 find_slice() const;
  u32 find_thread();
  u32 find_cgroup(u32 event);
  LocationId find_location(Place place);
  void name_new_stacks(bool wait);

  const ReadingContext& context_;
  const LoadOptions& options_;
  ProfileTables& tables_;
  std::optional<TimeRange> sliced_;

  SampleReader reader_{context_};
  const Sample& sample_ = reader_.sample();
  std::vector<Postponed> postponed_;
  DigestTable<Count> counts_;
  std::vector<Profile::Entry> entries_;
  StackBatch new_stacks_;  // of the last entries
  FrameCache<LocationId> recent_locations_;
  DigestTable<LocationId> locations_;
  absl::flat_hash_map<std::pair<u32, u64>, u32> cgroups_;
  std::vector<ChainFrame> frames_;
  std::vector<LocationId> stack_;
  u64 malformed_ = 0;
};

}  // namespace prof
