// One reading thread's share of the samples, summed by everything that a Profile tells apart.
//
// A sample costs one hash of its raw chain and two table lookups: for the chain, and for its count. Addresses are
// looked up only for a chain not seen before in the same address space. A batch's lookups are made together, as each
// would otherwise wait for memory.
#pragma once

#include "process/frame_cache.h"
#include "profile/profile.h"
#include "profile/profile_tables.h"
#include "samples/load_options.h"
#include "samples/sample_reader.h"

namespace prof {

class SampleCounter {
 public:
  // `sliced` is the time that the options' slices divide, if there are several.
  SampleCounter(const ReadingContext& context, const LoadOptions& options, ProfileTables& tables,
                std::optional<TimeRange> sliced);

  void add(const Batch& batch);

  // After the last batch. Gives the number of entries.
  size_t finish();
  // Their `event` is an index into the recording's events.
  void move_entries_to(std::span<Profile::Entry> entries);
  u64 malformed() const { return malformed_; }

 private:
  // All that an entry has but its stack and weight.
  struct Setting {
    u32 event = 0;
    u32 thread = 0;
    u32 cpu = kNoCpu;
    u16 slice = 0;
    u64 cgroup_id = 0;
    bool operator==(const Setting&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Setting& of) {
      return Hash::combine(std::move(hash), of.event, of.thread, of.cpu, of.slice, of.cgroup_id);
    }
  };
  struct Pending {
    Record record;
    Hash128 chain_key;
    std::optional<u32> chain;
    u32 setting = 0;
    u64 period = 0;
  };
  struct Count {
    u64 samples = 0;
    u64 period = 0;
    double squared_periods = 0;
  };

  void take_sample(Record record);
  void count_pending(const Batch& batch);
  u32 find_setting(u32 event);
  u16 find_slice() const;
  u32 find_cgroup(const Setting& setting);
  // Of the sample that was read last.
  u32 add_chain();
  LocationId find_location(Place place);

  const ReadingContext& context_;
  const LoadOptions& options_;
  ProfileTables& tables_;
  const std::optional<TimeRange> sliced_;

  SampleReader reader_{context_};
  const Sample& sample_ = reader_.sample();
  std::vector<Pending> pending_;
  DigestTable<Count> counts_;  // by chain and setting
  u64 malformed_ = 0;

  absl::flat_hash_map<Setting, u32> setting_numbers_;
  std::vector<Setting> settings_;
  u32 last_setting_ = 0;

  DigestTable<u32> chains_;
  std::vector<StackId> stack_of_chain_;
  StackBatch new_stacks_;  // of the chains after those
  FrameCache<LocationId> recent_locations_;
  DigestTable<LocationId> locations_;
  std::vector<ChainFrame> frames_;
  std::vector<LocationId> stack_;
};

}  // namespace prof
