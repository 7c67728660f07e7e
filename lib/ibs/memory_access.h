// What one sample says of a load, a store, a branch or an instruction fetch, whichever hardware took it.
#pragma once

#include "ibs/ibs_sample.h"

namespace prof {

// Where a load was served, nearest first.
enum class MemoryLevel : u8 {
  L1,
  FillBuffer,  // it waited for an earlier miss of the same line
  L2,
  L3,
  NodeCache,  // some other cache of the same node; before Zen 4, IBS does not tell that from L3
  RemoteCache,
  Dram,
  RemoteDram,
  Persistent,
  Cxl,
  Io,
  Uncached,
  Unknown
};
inline constexpr size_t kMemoryLevels = static_cast<size_t>(MemoryLevel::Unknown) + 1;

std::string_view name_of(MemoryLevel level);

struct MemoryAccess {
  bool load = false;  // not a software prefetch, for which nothing waits
  bool store = false;
  bool branch = false;
  bool mispredicted = false;
  bool fetch = false;  // that completed
  bool fetch_missed_cache = false;
  bool missed_l1_tlb = false;  // only IBS tells
  bool missed_tlb = false;     // at every level
  MemoryLevel level = MemoryLevel::Unknown;
  u64 latency_cycles = 0;  // of a load or a fetch
  std::optional<u64> address;
};

MemoryAccess access_of(const IbsSample& sample);
// From the kernel's own fields: the data source, the weight and the address.
MemoryAccess access_of(const Attr& attr, const Sample& sample);

}  // namespace prof
