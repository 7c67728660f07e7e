#include "records/event_table.h"
#include "records/sideband.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

// Random fields, whose views point into `pool`.
struct RandomSample {
  explicit RandomSample(std::mt19937_64& random) : pool(4096) {
    for (u8& byte : pool) byte = static_cast<u8>(random());
    const auto bytes = [&](size_t size) { return Bytes(pool).subspan(random() % 1024, size); };
    attr.sample_type = random() & kKnownSampleFields & ~u64{PERF_SAMPLE_WEIGHT_STRUCT};
    attr.read_format = PERF_FORMAT_ID | kFormatLost;
    attr.branch_sample_type = random() & (PERF_SAMPLE_BRANCH_HW_INDEX | kBranchCounters);
    attr.sample_regs_user = attr.sample_regs_intr = 0b1011;
    for (u64* word : {&sample.id, &sample.ip, &sample.time_ns, &sample.address, &sample.stream_id, &sample.period,
                      &sample.weight, &sample.data_source, &sample.transaction, &sample.physical_address,
                      &sample.cgroup, &sample.data_page_size, &sample.code_page_size, &sample.branch_hw_index}) {
      *word = random();
    }
    for (u32* word : {&sample.pid, &sample.tid, &sample.cpu}) *word = static_cast<u32>(random());
    sample.counts = bytes(24);
    sample.chain = Words(bytes(8 * (random() % 40)));
    sample.raw = bytes(4 + 8 * (random() % 9));
    const size_t branches = random() % 5;
    sample.branches = bytes(branches * kBranchEntrySize);
    if (attr.branch_sample_type & kBranchCounters) sample.branch_counters = Words(bytes(branches * 8));
    if (random() % 2) sample.user_registers = {PERF_SAMPLE_REGS_ABI_64, Words(bytes(24))};
    if (random() % 2) sample.interrupt_registers = {PERF_SAMPLE_REGS_ABI_64, Words(bytes(24))};
    sample.user_stack_room = 64 * (random() % 3);
    sample.user_stack = bytes(sample.user_stack_room / 2);
    sample.aux = bytes(8 * (random() % 3));
  }

  Buffer pool;
  Attr attr{};
  Sample sample;
};

TEST(Sample, SurvivesARoundTripWithAnyFields) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    const RandomSample made(random);
    Buffer first;
    encode_sample(made.attr, made.sample, first);
    ASSERT_EQ(first.size(), encoded_size(made.attr, made.sample));
    Sample parsed;
    ASSERT_TRUE(parse_sample(made.attr, Record(first), parsed));
    Buffer second;
    encode_sample(made.attr, parsed, second);
    ASSERT_EQ(first, second) << "fields " << made.attr.sample_type;
    if (made.attr.sample_type & PERF_SAMPLE_CODE_PAGE_SIZE) {
      EXPECT_EQ(parsed.code_page_size, made.sample.code_page_size);
    }
  }
}

TEST(Sample, CutAnywhereIsRefused) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 50; ++round) {
    const RandomSample made(random);
    Buffer whole;
    encode_sample(made.attr, made.sample, whole);
    for (size_t size = kRecordHeaderSize; size < whole.size(); ++size) {
      const Buffer cut(whole.begin(), whole.begin() + static_cast<long>(size));
      Sample parsed;
      ASSERT_FALSE(parse_sample(made.attr, Record(cut), parsed)) << size << " of " << whole.size();
    }
  }
}

TEST(Sideband, SurvivesARoundTripWithItsSampleId) {
  Attr attr{.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU};
  attr.sample_id_all = 1;
  const SampleId id{.pid = 7, .tid = 8, .time_ns = 99, .id = 5, .cpu = 3};
  const Buffer build_id(20, 0xab);
  const Sideband records[] = {
      MapRecord{.pid = 7, .tid = 8, .start = 4096, .size = 8192, .build_id = build_id, .path = "/bin/12345678"},
      MapRecord{.pid = 7, .device_major = 8, .inode = 77, .path = "/data", .executable = false},
      CommRecord{7, 8, "name", true},
      TaskRecord{true, 1, 2, 3, 4, 5},
      LostRecord{5, 100},
      LostSamplesRecord{3},
      ThrottleRecord{false, 1, 2, 3},
      CgroupRecord{9, "/a/b"},
      KernelSymbolRecord{1, 2, 3, true, "bpf_prog_x"},
      SwitchRecord{true, true, true, 1, 2}};
  for (const Sideband& record : records) {
    Buffer first;
    encode_sideband(attr, record, id, first);
    EXPECT_EQ(parse_sample_id(attr, Record(first)), id);
    const std::optional<Sideband> parsed = parse_sideband(Record(first));
    ASSERT_TRUE(parsed);
    EXPECT_EQ(parsed->index(), record.index());
    Buffer second;
    encode_sideband(attr, *parsed, id, second);
    EXPECT_EQ(first, second);
  }
}

TEST(EventTable, FindsTheEventByEitherKindOfId) {
  for (const u64 id_field : {PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_ID}) {
    Attr attr{.sample_type = id_field | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CPU};
    attr.sample_id_all = 1;
    const EventTable table({{attr, {10, 11}}, {attr, {20}}});
    for (const auto& [id, expected] : std::map<u64, std::optional<size_t>>{{11, 0}, {20, 1}, {30, std::nullopt}}) {
      Sample sample;
      sample.id = id;
      Buffer bytes;
      encode_sample(attr, sample, bytes);
      encode_sideband(attr, CommRecord{1, 1, "x"}, sample, bytes);
      for (const Record record : Records(bytes)) EXPECT_EQ(table.find(record), expected);
    }
  }
}

}  // namespace
}  // namespace prof
