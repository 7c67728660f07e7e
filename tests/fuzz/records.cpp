// The record parser. An input is an attr, then records. What parses must encode to a record that parses to the same.
#include "fuzz/fuzzing.h"
#include "process/chain.h"
#include "records/event_table.h"
#include "records/generic_events.h"

namespace prof {
namespace {

bool same(Bytes a, Bytes b) { return as_text(a) == as_text(b); }

bool same(const SampledRegisters& a, const SampledRegisters& b) {
  return a.abi == b.abi && same(a.values.bytes(), b.values.bytes());
}

auto numbers_of(const Sample& s) {
  return std::tuple(SampleId(s), s.misc, s.ip, s.address, s.period, s.branch_hw_index, s.weight, s.data_source,
                    s.transaction, s.physical_address, s.cgroup, s.data_page_size, s.code_page_size);
}

// Encoding pads the raw data.
bool same(const Sample& a, const Sample& b) {
  return numbers_of(a) == numbers_of(b) && same(a.counts, b.counts) && same(a.chain.bytes(), b.chain.bytes()) &&
         as_text(b.raw).starts_with(as_text(a.raw)) && b.raw.size() - a.raw.size() < 8 &&
         same(a.branches, b.branches) && same(a.branch_counters.bytes(), b.branch_counters.bytes()) &&
         same(a.user_registers, b.user_registers) && same(a.user_stack, b.user_stack) &&
         same(a.interrupt_registers, b.interrupt_registers) && same(a.aux, b.aux);
}

void check_sample(const Attr& attr, Record record) {
  Sample sample;
  if (!parse_sample(attr, record, sample)) return;
  require(parse_sample_id(attr, record) == sample, "both parsers find the same sample id");
  std::vector<CounterValue> counts;
  require(!(attr.sample_type & PERF_SAMPLE_READ) || parse_counts(attr.read_format, sample.counts, counts),
          "a sample's counts are whole");
  std::vector<ChainFrame> frames;
  read_chain(attr, sample, frames, RuntimesOwnFrames::Shown);

  if (encoded_size(attr, sample) > kLargestRecord) return;
  Buffer encoded;
  encode_sample(attr, sample, encoded);
  require(encoded.size() == encoded_size(attr, sample), "a sample has the size that was foreseen");
  Sample again;
  require(parse_sample(attr, Record(encoded), again) && same(sample, again), "a sample survives a round trip");
}

// Encoding cuts long names and turns MMAP into MMAP2, so it is the second trip that must change nothing.
void check_sideband(const Attr& attr, Record record, ProcessModel& model) {
  const SampleId id = parse_sample_id(attr, record);
  const std::optional<Sideband> parsed = parse_sideband(record);
  if (!parsed || std::holds_alternative<OtherRecord>(*parsed)) return;
  model.apply(*parsed, 0);
  Buffer once;
  encode_sideband(attr, *parsed, id, once);
  const std::optional<Sideband> again = parse_sideband(Record(once));
  require(again && again->index() == parsed->index(), "an encoded record parses as its own kind");
  require(parse_sample_id(attr, Record(once)) == id, "a sample id survives a round trip");
  Buffer twice;
  encode_sideband(attr, *again, id, twice);
  require(once == twice, "a record survives a round trip");
}

}  // namespace

void fuzz_one(Bytes input) {
  Cursor in(input);
  const Attr attr = take_attr(in);
  require(!describe_event(attr).empty(), "every event has a name");
  const EventTable events({{attr, {1}}, {attr, {2}}});
  ProcessModel model;
  for (const Record unbounded : Records(in.rest())) {
    // In an allocation of its own, so that reading past its end is seen.
    const Buffer bytes(unbounded.bytes().begin(), unbounded.bytes().end());
    const Record record(bytes);
    events.sample_id(record);
    if (record.type() == PERF_RECORD_SAMPLE) {
      check_sample(attr, record);
    } else {
      check_sideband(attr, record, model);
    }
  }
}

}  // namespace prof
