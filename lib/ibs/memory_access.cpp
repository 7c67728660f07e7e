#include "ibs/memory_access.h"

#include "ibs/ibs_fields.h"

namespace prof {
namespace {

using Level = MemoryLevel;

struct LevelCode {
  u64 code;
  Level level;
};

constexpr LevelCode kIbsSources[] = {{2, Level::NodeCache}, {3, Level::Dram}, {4, Level::RemoteCache}, {7, Level::Io}};
constexpr LevelCode kZen4Sources[] = {{1, Level::L3},          {2, Level::NodeCache},  {3, Level::Dram},
                                      {5, Level::RemoteCache}, {6, Level::Persistent}, {7, Level::Io},
                                      {8, Level::Cxl}};
// PERF_MEM_LVLNUM_*, of which older headers lack some.
constexpr LevelCode kLevelNumbers[] = {{1, Level::L1},          {2, Level::L2},         {3, Level::L3},
                                       {4, Level::NodeCache},   {5, Level::FillBuffer}, {8, Level::Uncached},
                                       {9, Level::Cxl},         {10, Level::Io},        {11, Level::NodeCache},
                                       {12, Level::FillBuffer}, {13, Level::Dram},      {14, Level::Persistent}};
constexpr LevelCode kLevelBits[] = {{PERF_MEM_LVL_L1, Level::L1},
                                    {PERF_MEM_LVL_LFB, Level::FillBuffer},
                                    {PERF_MEM_LVL_L2, Level::L2},
                                    {PERF_MEM_LVL_L3, Level::L3},
                                    {PERF_MEM_LVL_LOC_RAM, Level::Dram},
                                    {PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, Level::RemoteDram},
                                    {PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, Level::RemoteCache},
                                    {PERF_MEM_LVL_IO, Level::Io},
                                    {PERF_MEM_LVL_UNC, Level::Uncached}};

Level level_with_code(std::span<const LevelCode> table, u64 code) {
  for (const LevelCode& entry : table) {
    if (entry.code == code) return entry.level;
  }
  return Level::Unknown;
}

// In the order of perf_ibs_get_mem_lvl, so that the answer is the one that the kernel would give.
Level level_of_load(const IbsSample& sample) {
  const u64 code = sample.get(ibs::kDataSource).value_or(0);
  const Level source =
      sample.has_zen4_encodings() ? level_with_code(kZen4Sources, code) : level_with_code(kIbsSources, code);
  if (sample.is_set(ibs::kUncached)) return source == Level::Io ? source : Level::Uncached;
  if (!sample.is_set(ibs::kDataCacheMiss)) return Level::L1;
  if (sample.get(ibs::kDataL2Miss) == 0U) return Level::L2;
  if (source == Level::Dram && sample.is_set(ibs::kRemoteNode)) return Level::RemoteDram;
  return source == Level::Unknown && sample.is_set(ibs::kJoinedEarlierMiss) ? Level::FillBuffer : source;
}

Level level_of_data_source(u64 source) {
  constexpr int kHopsShift = 43;
  constexpr u64 kSameNode = 1;
  const u64 bits = source >> PERF_MEM_LVL_SHIFT & 0x3fff;
  // It then says only where the data was not.
  if ((bits & PERF_MEM_LVL_MISS) && !(bits & PERF_MEM_LVL_HIT)) return Level::Unknown;
  const Level level = level_with_code(kLevelNumbers, source >> PERF_MEM_LVLNUM_SHIFT & 0xf);
  const bool remote = (source >> PERF_MEM_REMOTE_SHIFT & 1) && (source >> kHopsShift & 7) != kSameNode;
  if (remote && level == Level::Dram) return Level::RemoteDram;
  if (remote && level < Level::RemoteCache) return Level::RemoteCache;
  if (level != Level::Unknown) return level;
  for (const LevelCode& entry : kLevelBits) {
    if (bits & entry.code) return entry.level;
  }
  return Level::Unknown;
}

}  // namespace

std::string_view name_of(MemoryLevel level) {
  constexpr std::string_view kNames[kMemoryLevels] = {
      "L1",          "fill buffer",       "L2",  "L3",  "node cache", "remote cache", "DRAM",
      "remote DRAM", "persistent memory", "CXL", "I/O", "uncached",   "unknown"};
  return kNames[static_cast<size_t>(level)];
}

MemoryAccess access_of(const IbsSample& sample) {
  if (sample.kind() == IbsKind::Fetch) {
    if (!sample.is_set(ibs::kFetchCompleted)) return {};
    return {.fetch = true,
            .fetch_missed_cache = sample.is_set(ibs::kFetchCacheMiss),
            .missed_l1_tlb = sample.is_set(ibs::kFetchL1TlbMiss),
            .missed_tlb = sample.is_set(ibs::kFetchL1TlbMiss) && sample.is_set(ibs::kFetchL2TlbMiss),
            .latency_cycles = sample.get(ibs::kFetchLatency).value_or(0)};
  }
  MemoryAccess access{.load = sample.is_set(ibs::kLoad) && !sample.is_set(ibs::kPrefetch),
                      .store = sample.is_set(ibs::kStore),
                      .branch = sample.is_set(ibs::kBranchRetired),
                      .mispredicted = sample.is_set(ibs::kMispredicted)};
  if (!access.load && !access.store) return access;
  access.address = sample.get(IbsRegister::DataAddress);
  access.missed_l1_tlb = access.address && sample.is_set(ibs::kDataL1TlbMiss);
  access.missed_tlb = access.missed_l1_tlb && sample.is_set(ibs::kDataL2TlbMiss);
  if (!access.load) return access;
  access.level = level_of_load(sample);
  if (sample.is_set(ibs::kDataCacheMiss) && !sample.is_set(ibs::kUncached))
    access.latency_cycles = sample.get(ibs::kMissLatency).value_or(0);
  return access;
}

MemoryAccess access_of(const Attr& attr, const Sample& sample) {
  const u64 source = sample.data_source;
  MemoryAccess access{.load = (source & PERF_MEM_OP_LOAD) != 0, .store = (source & PERF_MEM_OP_STORE) != 0};
  if (!access.load && !access.store) return access;
  if (sample.address != 0) access.address = sample.address;
  const u64 tlb = source >> PERF_MEM_TLB_SHIFT;
  access.missed_tlb = (tlb & PERF_MEM_TLB_MISS) && (tlb & (PERF_MEM_TLB_L2 | PERF_MEM_TLB_WK | PERF_MEM_TLB_OS));
  if (!access.load) return access;
  access.level = level_of_data_source(source);
  access.latency_cycles = attr.sample_type & PERF_SAMPLE_WEIGHT_STRUCT ? sample.weight & 0xffff'ffff : sample.weight;
  return access;
}

}  // namespace prof
