// Fields are in the order of the kernel's perf_output_sample(), which is not the order of their bits.
#include "records/sample.h"

#include <bit>

namespace prof {
namespace {

constexpr u64 kIdFields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                          PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
constexpr u64 kWeightFields = PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT;
constexpr u64 kLeadingFields = kIdFields | PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_PERIOD;

u64 count_bits(u64 bits) { return static_cast<u64>(std::popcount(bits)); }

Bytes take_counts(Cursor& in, Bytes body, u64 format) {
  const size_t start = in.offset();
  const u64 members = (format & PERF_FORMAT_GROUP) ? in.u64() : 1;
  in.words(count_bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
  in.array(members, 8 * (1 + count_bits(format & (PERF_FORMAT_ID | kFormatLost))));
  return body.subspan(start, in.offset() - start);
}

SampledRegisters take_registers(Cursor& in, u64 mask) {
  const u64 abi = in.u64();
  return {abi, in.words(abi == PERF_SAMPLE_REGS_ABI_NONE ? 0 : count_bits(mask))};
}

void take_leading_fields(Cursor& in, u64 fields, Sample& sample) {
  if (fields & PERF_SAMPLE_IDENTIFIER) sample.id = in.u64();
  if (fields & PERF_SAMPLE_IP) sample.ip = in.u64();
  if (fields & PERF_SAMPLE_TID) {
    sample.pid = in.u32();
    sample.tid = in.u32();
  }
  if (fields & PERF_SAMPLE_TIME) sample.time_ns = in.u64();
  if (fields & PERF_SAMPLE_ADDR) sample.address = in.u64();
  if (fields & PERF_SAMPLE_ID) sample.id = in.u64();
  if (fields & PERF_SAMPLE_STREAM_ID) sample.stream_id = in.u64();
  if (fields & PERF_SAMPLE_CPU) sample.cpu = static_cast<u32>(in.u64());
  if (fields & PERF_SAMPLE_PERIOD) sample.period = in.u64();
}

// Stands in for an Encoder, to measure what would be written.
struct Measurer {
  size_t size = kRecordHeaderSize;
  void bytes(Bytes bytes) { size += bytes.size(); }
  void zeros(size_t count) { size += count; }
  void u32(prof::u32 /*value*/) { size += 4; }
  void u64(prof::u64 /*value*/) { size += 8; }
};

template <typename Out>
void put_registers(Out& out, const SampledRegisters& registers) {
  out.u64(registers.abi);
  out.bytes(registers.values.bytes());
}

template <typename Out>
void put_fields(const Attr& attr, const Sample& sample, Out& out) {
  const u64 fields = attr.sample_type;
  if (fields & PERF_SAMPLE_IDENTIFIER) out.u64(sample.id);
  if (fields & PERF_SAMPLE_IP) out.u64(sample.ip);
  if (fields & PERF_SAMPLE_TID) out.u64(u64{sample.tid} << 32 | sample.pid);
  if (fields & PERF_SAMPLE_TIME) out.u64(sample.time_ns);
  if (fields & PERF_SAMPLE_ADDR) out.u64(sample.address);
  if (fields & PERF_SAMPLE_ID) out.u64(sample.id);
  if (fields & PERF_SAMPLE_STREAM_ID) out.u64(sample.stream_id);
  if (fields & PERF_SAMPLE_CPU) out.u64(sample.cpu);
  if (fields & PERF_SAMPLE_PERIOD) out.u64(sample.period);
  if (fields & PERF_SAMPLE_READ) out.bytes(sample.counts);
  if (fields & PERF_SAMPLE_CALLCHAIN) {
    out.u64(sample.chain.size());
    out.bytes(sample.chain.bytes());
  }
  if (fields & PERF_SAMPLE_RAW) {
    const size_t padded = round_up(sample.raw.size() + 4, 8) - 4;
    out.u32(static_cast<u32>(padded));
    out.bytes(sample.raw);
    out.zeros(padded - sample.raw.size());
  }
  if (fields & PERF_SAMPLE_BRANCH_STACK) {
    out.u64(sample.branches.size() / kBranchEntrySize);
    if (attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) out.u64(sample.branch_hw_index);
    out.bytes(sample.branches);
    out.bytes(sample.branch_counters.bytes());
  }
  if (fields & PERF_SAMPLE_REGS_USER) put_registers(out, sample.user_registers);
  if (fields & PERF_SAMPLE_STACK_USER) {
    const u64 room = round_up(std::max<u64>(sample.user_stack_room, sample.user_stack.size()), 8);
    out.u64(room);
    out.bytes(sample.user_stack);
    out.zeros(room - sample.user_stack.size());
    if (room != 0) out.u64(sample.user_stack.size());
  }
  if (fields & kWeightFields) out.u64(sample.weight);
  if (fields & PERF_SAMPLE_DATA_SRC) out.u64(sample.data_source);
  if (fields & PERF_SAMPLE_TRANSACTION) out.u64(sample.transaction);
  if (fields & PERF_SAMPLE_REGS_INTR) put_registers(out, sample.interrupt_registers);
  if (fields & PERF_SAMPLE_PHYS_ADDR) out.u64(sample.physical_address);
  if (fields & PERF_SAMPLE_CGROUP) out.u64(sample.cgroup);
  if (fields & PERF_SAMPLE_DATA_PAGE_SIZE) out.u64(sample.data_page_size);
  if (fields & PERF_SAMPLE_CODE_PAGE_SIZE) out.u64(sample.code_page_size);
  if (fields & PERF_SAMPLE_AUX) {
    out.u64(sample.aux.size());
    out.bytes(sample.aux);
  }
}

}  // namespace

bool parse_sample(const Attr& attr, Record record, Sample& sample) {
  const u64 fields = attr.sample_type;
  Cursor in(record.body());
  sample.misc = record.misc();
  sample.period = attr.freq ? 1 : attr.sample_period;
  take_leading_fields(in, fields, sample);
  if (fields & PERF_SAMPLE_READ) sample.counts = take_counts(in, record.body(), attr.read_format);
  if (fields & PERF_SAMPLE_CALLCHAIN) sample.chain = in.words(in.u64());
  if (!(fields & ~(kLeadingFields | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN))) return !in.overran();

  if (fields & PERF_SAMPLE_RAW) sample.raw = in.bytes(in.u32());
  if (fields & PERF_SAMPLE_BRANCH_STACK) {
    const u64 count = in.u64();
    if (attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) sample.branch_hw_index = in.u64();
    sample.branches = in.array(count, kBranchEntrySize);
    if (attr.branch_sample_type & kBranchCounters) sample.branch_counters = in.words(count);
  }
  if (fields & PERF_SAMPLE_REGS_USER) sample.user_registers = take_registers(in, attr.sample_regs_user);
  if (fields & PERF_SAMPLE_STACK_USER) {
    sample.user_stack_room = in.u64();
    const Bytes room = in.bytes(sample.user_stack_room);
    const u64 valid = room.empty() ? 0 : in.u64();
    if (valid > room.size()) return false;
    sample.user_stack = room.first(valid);
  }
  if (fields & kWeightFields) sample.weight = in.u64();
  if (fields & PERF_SAMPLE_DATA_SRC) sample.data_source = in.u64();
  if (fields & PERF_SAMPLE_TRANSACTION) sample.transaction = in.u64();
  if (fields & PERF_SAMPLE_REGS_INTR) sample.interrupt_registers = take_registers(in, attr.sample_regs_intr);
  if (fields & PERF_SAMPLE_PHYS_ADDR) sample.physical_address = in.u64();
  if (fields & PERF_SAMPLE_CGROUP) sample.cgroup = in.u64();
  if (fields & PERF_SAMPLE_DATA_PAGE_SIZE) sample.data_page_size = in.u64();
  if (fields & PERF_SAMPLE_CODE_PAGE_SIZE) sample.code_page_size = in.u64();
  if (fields & PERF_SAMPLE_AUX) sample.aux = in.bytes(in.u64());
  return !in.overran();
}

size_t encoded_size(const Attr& attr, const Sample& sample) {
  Measurer measurer;
  put_fields(attr, sample, measurer);
  return round_up(measurer.size, 8);
}

void encode_sample(const Attr& attr, const Sample& sample, Buffer& out) {
  RecordEncoder record(out, PERF_RECORD_SAMPLE, sample.misc);
  put_fields(attr, sample, record);
}

size_t sample_id_size(const Attr& attr) {
  return attr.sample_id_all ? 8 * count_bits(attr.sample_type & kIdFields) : 0;
}

SampleId parse_sample_id(const Attr& attr, Record record) {
  const u64 fields = attr.sample_type;
  if (record.type() == PERF_RECORD_SAMPLE) {
    Cursor in(record.body());
    Sample sample;
    take_leading_fields(in, fields, sample);
    return static_cast<const SampleId&>(sample);
  }
  SampleId id;
  const size_t size = sample_id_size(attr);
  if (size == 0 || size > record.body().size() || record.type() >= kFirstToolRecord) return id;
  Cursor in(record.body().last(size));
  if (fields & PERF_SAMPLE_TID) {
    id.pid = in.u32();
    id.tid = in.u32();
  }
  if (fields & PERF_SAMPLE_TIME) id.time_ns = in.u64();
  if (fields & PERF_SAMPLE_ID) id.id = in.u64();
  if (fields & PERF_SAMPLE_STREAM_ID) id.stream_id = in.u64();
  if (fields & PERF_SAMPLE_CPU) id.cpu = static_cast<u32>(in.u64());
  if (fields & PERF_SAMPLE_IDENTIFIER) id.id = in.u64();
  return id;
}

void encode_sample_id(const Attr& attr, const SampleId& id, Encoder& out) {
  const u64 fields = attr.sample_id_all ? attr.sample_type : 0;
  if (fields & PERF_SAMPLE_TID) out.u64(u64{id.tid} << 32 | id.pid);
  if (fields & PERF_SAMPLE_TIME) out.u64(id.time_ns);
  if (fields & PERF_SAMPLE_ID) out.u64(id.id);
  if (fields & PERF_SAMPLE_STREAM_ID) out.u64(id.stream_id);
  if (fields & PERF_SAMPLE_CPU) out.u64(id.cpu);
  if (fields & PERF_SAMPLE_IDENTIFIER) out.u64(id.id);
}

bool parse_counts(u64 read_format, Bytes bytes, std::vector<CounterValue>& values) {
  Cursor in(bytes);
  const bool group = read_format & PERF_FORMAT_GROUP;
  const u64 first = in.u64();
  CounterValue counter;
  if (read_format & PERF_FORMAT_TOTAL_TIME_ENABLED) counter.enabled_ns = in.u64();
  if (read_format & PERF_FORMAT_TOTAL_TIME_RUNNING) counter.running_ns = in.u64();
  values.clear();
  for (u64 member = 0; member < (group ? first : 1) && !in.overran(); ++member) {
    counter.value = group ? in.u64() : first;
    if (read_format & PERF_FORMAT_ID) counter.id = in.u64();
    if (read_format & kFormatLost) counter.lost = in.u64();
    values.push_back(counter);
  }
  return !in.overran();
}

}  // namespace prof
