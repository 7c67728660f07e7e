// Weighs each sample by its period, and sums them by everything that a Profile tells apart.
//
// A sample costs one hash of its raw chain and two table lookups: for the chain, and for its count. Addresses are
// looked up only for a chain not seen before in the same address space. A batch's lookups are made together, as each
// would otherwise wait for memory.
#pragma once

#include "samples/sample_visitor.h"

namespace prof {

class SampleCounter : public SampleVisitor {
 public:
  using SampleVisitor::SampleVisitor;

  size_t finish() override;
  void move_entries_to(std::span<Profile::Entry> entries) override;

 protected:
  void weigh(Record record) override;
  void end_batch(const Batch& batch) override;
  // The reader is at the first sample with this chain.
  virtual void see_new_chain(std::span<const ChainFrame> /*frames*/) {}

  u32 detail_ = 0;  // of the sample that is being weighed; the other events of its group get none

 private:
  // All that an entry has but its stack and weight.
  struct Setting {
    u32 event = 0;
    u32 thread = 0;
    u32 cpu = kNoCpu;
    u32 detail = 0;
    u16 slice = 0;
    u64 cgroup_id = 0;
    bool operator==(const Setting&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Setting& of) {
      return Hash::combine(std::move(hash), of.event, of.thread, of.cpu, of.detail, of.slice, of.cgroup_id);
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

  u32 find_setting(u32 event);
  // Of the sample that was read last.
  u32 add_chain();

  std::vector<Pending> pending_;
  DigestTable<Count> counts_;  // by chain and setting

  absl::flat_hash_map<Setting, u32> setting_numbers_;
  std::vector<Profile::Entry> blanks_;  // by setting
  std::optional<std::pair<Setting, u32>> last_setting_;

  DigestTable<u32> chains_;
  std::vector<StackId> stack_of_chain_;
  StackBatch new_stacks_;  // of the chains after those
};

}  // namespace prof
