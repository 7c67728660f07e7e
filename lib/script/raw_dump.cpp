#include "script/raw_dump.h"

#include "base/text.h"
#include "ibs/ibs_sample.h"
#include "records/sideband.h"
#include "script/appendf.h"
#include "script/record_text.h"
#include "script/sample_dump.h"
#include "script/trace_text.h"

namespace prof {
namespace {

constexpr u32 kDumpedThreadMap = 73;

void dump_bytes(Bytes bytes, std::string& out) {
  constexpr size_t kPerLine = 16;
  constexpr std::string_view kDigits = "0123456789abcdef";
  appendf(out, ".\n. ... raw event: size {} bytes\n", bytes.size());
  for (size_t start = 0; start < bytes.size(); start += kPerLine) {
    appendf(out, ".  {:04x}: ", start);
    const size_t line = out.size();
    out.append(4 * kPerLine + 2, ' ');
    for (size_t column = 0; column < std::min(kPerLine, bytes.size() - start); ++column) {
      const u8 byte = bytes[start + column];
      out[line + 3 * column + 1] = kDigits[byte >> 4];
      out[line + 3 * column + 2] = kDigits[byte & 0xf];
      out[line + 3 * kPerLine + 2 + column] = byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
    }
    out += '\n';
  }
  out += '\n';
}

void dump_ibs_registers(const EventTable& events, Record record, const Metadata& metadata, std::string& out) {
  const std::optional<size_t> event = record.type() == PERF_RECORD_SAMPLE ? events.find(record) : std::nullopt;
  const IbsSource source = event ? ibs_source(metadata, events[*event].attr) : IbsSource();
  Sample sample;
  if (source.kind != IbsKind::None && parse_sample(events[*event].attr, record, sample))
    append_ibs_dump(source, sample.raw, out);
}

// The CPU and the time, where any event records them.
void dump_cpu_and_time(const EventTable& events, Record record, std::string& out) {
  if (record.type() != PERF_RECORD_SAMPLE && (events.size() == 0 || !events[0].attr.sample_id_all)) {
    out += "-1 -1 ";
    return;
  }
  u64 fields = 0;
  for (const RecordedEvent& event : events.all()) fields |= event.attr.sample_type;
  const SampleId id = record.type() < kFirstToolRecord ? events.sample_id(record) : SampleId{.cpu = 0};
  if (fields & PERF_SAMPLE_CPU) appendf(out, "{} ", id.cpu);
  if (fields & PERF_SAMPLE_TIME) appendf(out, "{} ", id.time_ns);
}

void dump_read(const RecordedEvent& event, Cursor in, std::string& out) {
  const i32 pid = in.i32();
  const i32 tid = in.i32();
  const u64 format = event.attr.read_format;
  std::vector<CounterValue> values;
  if (!parse_counts(format, in.rest(), values)) return;
  for (const CounterValue& counter : values) {
    appendf(out, "{}: {} {} {} {}", &counter == values.data() ? "" : "\n", pid, tid, printable(event.name),
            counter.value);
    if (format & PERF_FORMAT_TOTAL_TIME_ENABLED) appendf(out, "\n... time enabled : {}", counter.enabled_ns);
    if (format & PERF_FORMAT_TOTAL_TIME_RUNNING) appendf(out, "\n... time running : {}", counter.running_ns);
    if (format & PERF_FORMAT_ID) appendf(out, "\n... id           : {}", counter.id);
    if (format & kFormatLost) appendf(out, "\n... lost         : {}", counter.lost);
  }
}

void dump_event_update(Cursor in, std::string& out) {
  const u64 kind = in.u64();
  appendf(out, "\n... id:    {}", in.u64());
  if (kind == 0) appendf(out, "\n... unit:  {}", printable(in.padded_text(in.remaining())));
  if (kind == 1) appendf(out, "\n... scale: {:f}", in.read<double>());
  if (kind == 2) appendf(out, "\n... name:  {}", printable(in.padded_text(in.remaining())));
}

// The labels, and their spelling, are perf's.
void dump_time_conversion(Cursor in, std::string& out) {
  for (const std::string_view label : {"Time Shift", "Time Muliplier", "Time Zero", "Time Cycles", "Time Mask"}) {
    if (in.remaining() >= sizeof(u64)) appendf(out, "\n... {:<15} {}", label, in.u64());
  }
  for (const std::string_view label : {"Cap Time Zero", "Cap Time Short"}) {
    if (in.remaining() != 0) appendf(out, "\n... {:<15} {}", label, in.u8());
  }
}

// What the dump shows beyond append_record_text, without a final newline.
void dump_details(const EventTable& events, Record record, std::string& out) {
  Cursor in(record.body());
  switch (record.type()) {
    case PERF_RECORD_LOST_SAMPLES:
      return appendf(out, ": id:{}: lost samples :{}", events.sample_id(record).id, in.u64());
    case PERF_RECORD_READ:
      if (const std::optional<size_t> event = events.find(record)) dump_read(events[*event], in, out);
      return;
    case kRecordDeferredChain: {
      appendf(out, " cookie: {:#x}", in.u64());
      const Words chain = in.words(in.u64());
      appendf(out, "\n... FP chain: nr:{}", chain.size());
      for (size_t index = 0; index < chain.size(); ++index) appendf(out, "\n..... {:2}: {:016x}", index, chain[index]);
      return;
    }
    case kRecordIdIndex: {
      const Words words(in.array(in.u64(), 32));
      appendf(out, " nr: {}", words.size() / 4);
      for (size_t word = 0; word < words.size(); word += 4) {
        appendf(out, "\n ... id: {}  idx: {}  cpu: {}  tid: {}", words[word], words[word + 1],
                static_cast<i64>(words[word + 2]), static_cast<i64>(words[word + 3]));
      }
      return;
    }
    case kDumpedThreadMap: {
      const Words words(in.array(in.u64(), 24));
      appendf(out, " nr: {} thread{}: ", words.size() / 3, words.size() > 3 ? "s" : "");
      for (size_t word = 0; word < words.size(); word += 3) {
        appendf(out, "{}{}", word ? ", " : "", static_cast<i32>(words[word]));
      }
      return;
    }
    case kRecordAuxtraceInfo:
      appendf(out, " type: {}", in.u32());
      return append_trace_info_dump(record, out);
    case kRecordAuxtrace:
      for (const std::string_view label : {" size", "  offset", "  ref"})
        appendf(out, "{}: {}", label, c_hex(in.u64()));
      for (const std::string_view label : {"idx", "tid", "cpu"}) appendf(out, "  {}: {}", label, in.i32());
      return;
    case kRecordTimeConv:
      return dump_time_conversion(in, out);
    case kRecordEventUpdate:
      return dump_event_update(in, out);
    default:
      return;
  }
}

}  // namespace

void append_raw_dump(const EventTable& events, Record record, u64 position, std::string& out,
                     const DumpSource& source) {
  appendf(out, "\n{}{}{} [{:#x}]: event: {}\n", c_hex(position), source.path.empty() ? "" : "@", printable(source.path),
          record.size(), record.type());
  dump_bytes(record.bytes(), out);
  if (source.metadata != nullptr) dump_ibs_registers(events, record, *source.metadata, out);
  dump_cpu_and_time(events, record, out);
  appendf(out, "{} [{:#x}]: ", c_hex(position), record.size());
  if (record.type() == PERF_RECORD_SAMPLE) {
    out += "PERF_RECORD_SAMPLE";
    if (const std::optional<size_t> event = events.find(record)) {
      return append_sample_dump(events[*event].attr, record, source.architecture, out);
    }
    out += " [of no known event]";
  } else if (record.type() == PERF_RECORD_LOST && parse_sideband(record)) {
    const auto lost = std::get<LostRecord>(*parse_sideband(record));
    appendf(out, "PERF_RECORD_LOST: id:{}: lost:{}", lost.id, lost.count);
  } else {
    append_record_text(record, out);
    dump_details(events, record, out);
  }
  out += '\n';
}

}  // namespace prof
