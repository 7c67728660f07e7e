// The one parser and the one encoder of samples, and of the sample id that ends the kernel's other records.
#pragma once

#include <vector>

#include "records/record.h"

namespace prof {

inline constexpr u32 kNoTask = ~u32{0};
inline constexpr u32 kNoCpu = ~u32{0};

// Who, when and where. A field that the event does not record keeps its default.
struct SampleId {
  u32 pid = kNoTask;
  u32 tid = kNoTask;
  u64 time_ns = 0;
  u64 id = 0;
  u64 stream_id = 0;
  u32 cpu = kNoCpu;
  bool operator==(const SampleId&) const = default;
};

struct SampledRegisters {
  u64 abi = PERF_SAMPLE_REGS_ABI_NONE;
  Words values;  // one for each bit of the attr's mask, lowest first; none without an ABI
};

inline constexpr size_t kBranchEntrySize = 24;

// The views point into the record.
struct Sample : SampleId {
  u16 misc = 0;
  u64 ip = 0;
  u64 address = 0;
  u64 period = 0;  // the attr's fixed period where the sample has none
  Bytes counts;    // PERF_SAMPLE_READ, for parse_counts
  Words chain;
  Bytes raw;
  u64 branch_hw_index = 0;
  Bytes branches;  // from, to and flags; newest first
  Words branch_counters;
  SampledRegisters user_registers;
  Bytes user_stack;         // the bytes that the kernel could copy
  u64 user_stack_room = 0;  // the bytes that it set aside for them
  u64 weight = 0;
  u64 data_source = 0;
  u64 transaction = 0;
  SampledRegisters interrupt_registers;
  u64 physical_address = 0;
  u64 cgroup = 0;
  u64 data_page_size = 0;
  u64 code_page_size = 0;
  Bytes aux;

  u16 cpu_mode() const { return misc & PERF_RECORD_MISC_CPUMODE_MASK; }
};

// False when the record is too short for the attr's fields. Only those fields, and the period, are assigned, so a
// Sample may be used again for the same attr.
[[nodiscard]] bool parse_sample(const Attr& attr, Record record, Sample& sample);
size_t encoded_size(const Attr& attr, const Sample& sample);
// The caller keeps encoded_size within kLargestRecord.
void encode_sample(const Attr& attr, const Sample& sample, Buffer& out);

// The bytes that the attr adds to the end of a kernel record that is not a sample.
size_t sample_id_size(const Attr& attr);
// Of any kernel record, samples too.
SampleId parse_sample_id(const Attr& attr, Record record);
void encode_sample_id(const Attr& attr, const SampleId& id, Encoder& out);

// One counter of a read(), a READ record or a sample's `counts`.
struct CounterValue {
  u64 value = 0;
  u64 enabled_ns = 0;
  u64 running_ns = 0;
  u64 id = 0;
  u64 lost = 0;
};

// Replaces `values` with one entry, or one for each member of a group. False when the bytes run short.
[[nodiscard]] bool parse_counts(u64 read_format, Bytes bytes, std::vector<CounterValue>& values);

}  // namespace prof
