// Weighs each sample by the cost of its access, and sums them by everything that a MemoryProfile tells apart.
#pragma once

#include "memory/memory_profile.h"
#include "samples/sample_visitor.h"

namespace prof {

// Whose samples, and at which instruction: an event, a thread and a stack of one address.
using AccessSite = std::tuple<u32, u32, StackId>;

// A data address, and what was mapped there.
struct DataKey {
  u32 pid = kNoTask;
  u64 address = 0;
  ImageId mapping = ImageTable::kUnmapped;
  ImageId file = ImageTable::kUnmapped;  // whose symbols may name it
  u64 file_offset = 0;

  bool operator==(const DataKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const DataKey& key) {
    return Hash::combine(std::move(hash), key.pid, key.address, key.mapping);
  }
};

class AccessCounter : public SampleVisitor {
 public:
  // Only a load has a level and data, whose address is 0 when unknown.
  using Key = std::tuple<AccessSite, AccessKind, MemoryLevel, DataKey>;
  struct SiteTotal {
    Weight weight;  // its period is the cost that the tables' shares are of
    double squared_costs = 0;
    u64 without_code_address = 0;
  };

  // `events` are by the recording's index; those that are empty are passed over.
  AccessCounter(const Pass& pass, std::span<const std::optional<MemoryEvent>> events)
      : SampleVisitor(pass), events_(events) {}

  size_t finish() override { return sites.size(); }
  void move_entries_to(std::span<Profile::Entry> entries) override;

  absl::flat_hash_map<AccessSite, SiteTotal> sites;
  absl::flat_hash_map<Key, AccessCounts> accesses;

 private:
  void weigh(Record record) override;
  void count(const MemoryEvent& event, const MemoryAccess& access);
  DataKey locate_data(u64 address, const SampleReader::Task& task) const;

  const ImageTable& images_ = pass_.source.model.images();
  std::span<const std::optional<MemoryEvent>> events_;
};

}  // namespace prof
