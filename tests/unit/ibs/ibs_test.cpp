// Decoding registers and data sources. The command tests compare every field with stock perf's.
#include "ibs/memory_access.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

constexpr u32 kZen2Caps = 0x3ff;
constexpr u32 kZen4Caps = 0xbff;
constexpr IbsSource kOp{IbsKind::Op};
constexpr IbsSource kZen3Op{IbsKind::Op, true};

constexpr u64 bit(int index) { return u64{1} << index; }

Buffer raw_of(u32 caps, std::initializer_list<u64> registers) {
  Buffer raw;
  Encoder out(raw);
  out.u32(caps);
  for (const u64 value : registers) out.u64(value);
  return raw;
}

Buffer op_raw(u32 caps, u64 data, u64 data2, u64 data3) {
  return raw_of(caps, {bit(17) | bit(18), 0x1000, data, data2, data3, 0x2000, 0x3000, 0x4000, 0x5000});
}

TEST(Ibs, FindsWhereALoadWasServed) {
  using Level = MemoryLevel;
  constexpr u64 kMiss = bit(7), kL2Miss = kMiss | bit(20), kRemote = bit(4), kJoined = bit(16), kUncached = bit(14);
  const struct {
    IbsSource source;
    u32 caps;
    u64 data2, data3;
    Level level;
    u64 latency = 77;
  } cases[] = {
      {kOp, kZen2Caps, 3, 0, Level::L1, 0},
      {kOp, kZen2Caps, 3, kMiss, Level::L2},
      {kOp, kZen2Caps, 2, kL2Miss, Level::NodeCache},
      {kOp, kZen2Caps, 3 | bit(6), kL2Miss, Level::Dram},
      {kOp, kZen2Caps, 3 | kRemote, kL2Miss, Level::RemoteDram},
      {kOp, kZen2Caps, 4, kL2Miss, Level::RemoteCache},
      {kOp, kZen2Caps, 1, kL2Miss, Level::Unknown},
      {kOp, kZen2Caps, 0, kL2Miss | kJoined, Level::FillBuffer},
      {kOp, kZen2Caps, 3, kL2Miss | kJoined, Level::Dram},
      {kZen3Op, kZen2Caps, 3, kL2Miss | kJoined, Level::FillBuffer},
      {kZen3Op, kZen2Caps, 3, kMiss | kJoined, Level::FillBuffer},
      {kZen3Op, kZen2Caps, 3, kL2Miss, Level::Dram},
      {kOp, kZen4Caps, 1, kL2Miss, Level::L3},
      {kOp, kZen4Caps, 4, kL2Miss, Level::Unknown},
      {kOp, kZen4Caps, 5, kL2Miss, Level::RemoteCache},
      {kOp, kZen4Caps, 6, kL2Miss, Level::Persistent},
      {kOp, kZen4Caps, bit(6), kL2Miss, Level::Cxl},
      {kOp, kZen4Caps, 3, kL2Miss | kUncached, Level::Uncached, 0},
      {kOp, kZen4Caps, 7, kUncached, Level::Io, 0},
  };
  for (const auto& one : cases) {
    SCOPED_TRACE(&one - cases);
    const Buffer raw = op_raw(one.caps, 0, one.data2, one.data3 | bit(0) | u64{77} << 32);
    const MemoryAccess access = access_of(IbsSample::parse(one.source, raw).value());
    EXPECT_EQ(name_of(access.level), name_of(one.level));
    EXPECT_EQ(access.latency_cycles, one.latency);
  }
}

TEST(Ibs, HonoursValidBits) {
  const auto access = [](u64 data, u64 data3) {
    return access_of(IbsSample::parse(kOp, op_raw(kZen4Caps, data, 0, data3)).value());
  };
  EXPECT_FALSE(access(bit(36), 0).mispredicted);
  EXPECT_TRUE(access(bit(36) | bit(37), 0).mispredicted);
  EXPECT_FALSE(access(0, 0xd).address);
  EXPECT_FALSE(access(0, 0xd).missed_tlb);
  EXPECT_EQ(access(0, 0xd | bit(17)).address, 0x2000U);
  EXPECT_TRUE(access(0, 0xd | bit(17)).missed_tlb);
  EXPECT_FALSE(access(0, bit(0) | bit(21)).load);
  EXPECT_FALSE(access_of(IbsSample::parse({IbsKind::Fetch}, raw_of(0, {bit(49) | bit(40), 1, 2})).value()).fetch);

  EXPECT_FALSE(lacks_ibs_address(kOp, {.raw = op_raw(kZen4Caps, 0, 0, 0)}));
  EXPECT_TRUE(lacks_ibs_address(kOp, {.raw = op_raw(kZen4Caps, bit(38), 0, 0)}));
  EXPECT_FALSE(lacks_ibs_address(kOp, {.misc = PERF_RECORD_MISC_EXACT_IP}));
  EXPECT_TRUE(lacks_ibs_address(kOp, {}));
  EXPECT_FALSE(lacks_ibs_address({}, {}));
}

TEST(Ibs, ReadsOnlyTheRegistersThatAreThere) {
  const Buffer raw = op_raw(0x7ff, bit(37), 0, 0);
  for (size_t size = 0; size <= raw.size(); ++size) {
    const auto sample = IbsSample::parse(kOp, Bytes(raw).first(size));
    ASSERT_EQ(sample.has_value(), size >= 60) << size;
    if (!sample) continue;
    EXPECT_EQ(sample->get(IbsRegister::BranchTarget).has_value(), size >= 68);
    EXPECT_EQ(sample->get(IbsRegister::OpData4).has_value(), size >= 76);
  }
  const IbsSample no_target = IbsSample::parse(kOp, op_raw(bit(10), bit(37), 0, 0)).value();
  EXPECT_FALSE(no_target.get(IbsRegister::BranchTarget));
  EXPECT_EQ(no_target.get(IbsRegister::OpData4), 0x4000U);
  EXPECT_FALSE(IbsSample::parse(kOp, raw_of(0, {bit(17), 0, 0, 0, 0, 0, 0})));
}

TEST(Ibs, KnowsItsEventsFromTheRecording) {
  Metadata metadata{.cpu_id = "AuthenticAMD,25,1,1", .pmu_types = {{"ibs_fetch", 10}, {"ibs_op", 11}}};
  Attr cycles{};
  EXPECT_EQ(ibs_source(metadata, cycles).kind, IbsKind::None);
  cycles.precise_ip = 2;
  EXPECT_EQ(ibs_source(metadata, cycles).kind, IbsKind::Op);
  EXPECT_EQ(ibs_source({}, cycles).kind, IbsKind::None);
  EXPECT_EQ(ibs_source(metadata, {.type = 10}).kind, IbsKind::Fetch);
  EXPECT_TRUE(ibs_source(metadata, {.type = 11}).early_zen3);
  metadata.cpu_id = "AuthenticAMD,25,17,1";
  EXPECT_FALSE(ibs_source(metadata, {.type = 11}).early_zen3);
}

TEST(Ibs, ReadsTheKernelsDataSources) {
  constexpr u64 kHit = PERF_MEM_S(LVL, HIT), kRemote = PERF_MEM_S(REMOTE, REMOTE);
  const std::pair<u64, MemoryLevel> cases[] = {
      {kHit | PERF_MEM_S(LVL, L2), MemoryLevel::L2},
      {kHit | PERF_MEM_S(LVL, REM_RAM2), MemoryLevel::RemoteDram},
      {PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVL, L3) | PERF_MEM_S(LVLNUM, L3), MemoryLevel::Unknown},
      {kHit | PERF_MEM_S(LVLNUM, RAM) | kRemote, MemoryLevel::RemoteDram},
      {kHit | PERF_MEM_S(LVLNUM, L4) | kRemote, MemoryLevel::RemoteCache},
      {kHit | PERF_MEM_S(LVLNUM, ANY_CACHE) | kRemote | bit(43), MemoryLevel::NodeCache},
      {PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA), MemoryLevel::Unknown}};
  for (const auto& [source, level] : cases) {
    const MemoryAccess access = access_of({.sample_type = PERF_SAMPLE_WEIGHT_STRUCT},
                                          {.weight = bit(33) | 90, .data_source = source | PERF_MEM_OP_LOAD});
    EXPECT_EQ(name_of(access.level), name_of(level)) << source;
    EXPECT_EQ(access.latency_cycles, 90U);
  }
}

}  // namespace
}  // namespace prof
