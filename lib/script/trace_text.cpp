#include "script/trace_text.h"

#include "base/text.h"
#include "pt/packet_text.h"
#include "pt/trace_info.h"
#include "script/appendf.h"
#include "script/columns.h"

namespace prof {
namespace {

std::string_view branch_word(const TraceItem& item) {
  switch (item.kind) {
    case BranchKind::None:
      return "";
    case BranchKind::Call:
      return "call";
    case BranchKind::Return:
      return "return";
    case BranchKind::Conditional:
      return "jcc";
    case BranchKind::Jump:
      return "jmp";
    case BranchKind::Syscall:
      return "syscall";
    case BranchKind::Sysret:
      return "sysret";
    case BranchKind::Interrupt:
      return "int";
    case BranchKind::InterruptReturn:
      return "iret";
    case BranchKind::Asynchronous:
      return item.to == 0 ? "async" : "hw int";
  }
  return "";
}

std::pair<int, std::string_view> error_code_and_words(TraceError error) {
  switch (error) {
    case TraceError::BadPacket:
      return {3, "Bad packet"};
    case TraceError::MissingCode:
      return {5, "Failed to get instruction"};
    case TraceError::Mismatch:
      return {6, "Trace doesn't match instruction"};
    case TraceError::Overflow:
      return {7, "Overflow packet"};
    case TraceError::Gap:
    case TraceError::Wrapped:
      return {8, "Lost trace data"};
    default:
      return {9, describe(error)};
  }
}

// Empty unless the payload is ASCII, padded with zeros.
std::string payload_as_text(u64 payload) {
  std::string text;
  for (; payload != 0; payload >>= 8) {
    const u64 byte = payload & 0xff;
    if (byte < ' ' || byte > '~') return {};
    text += static_cast<char>(byte);
  }
  return text;
}

Status dump_packets(const Recording& recording, const AuxChunk& chunk, TextPart& part) {
  constexpr size_t kBytesWidth = size_t{3} * 16;
  Buffer buffer;
  const size_t size = PROF_TRY(recording.read_aux(chunk, buffer)).size();
  appendf(part.text, ".\n. ... Intel Processor Trace data: size {} bytes\n", size);
  return describe_packets(std::span(buffer).first(size), [&](u64 offset, Bytes bytes, std::string_view text) {
    std::string& out = part.text;
    append_digits<16>(out += ".  ", offset, 8, '0');
    const size_t start = (out += ": ").size();
    for (const u8 byte : bytes) append_digits<16>(out += ' ', byte, 2, '0');
    pad_from(out, start, kBytesWidth);
    ((out += ' ') += text) += '\n';
    return part.pace();
  });
}

}  // namespace

void append_trace_flags(const TraceItem& item, std::string& out) {
  const size_t start = out.size();
  out += item.trace_begins ? "  tr strt " : item.trace_ends ? "  tr end  " : "  ";
  out += branch_word(item);
  pad_from(out, start, 24);
}

void append_ptwrite(u64 payload, bool has_address, std::string& out) {
  const size_t start = out.size();
  appendf(out, " IP: {:d} payload: {} {} ", has_address, c_hex(payload), payload_as_text(payload));
  pad_from(out, start, 34);
}

void append_trace_error(const TraceItem& item, std::string& out) {
  constexpr u64 kNsPerSecond = 1'000'000'000;
  const auto [code, words] = error_code_and_words(item.error);
  appendf(out, " instruction trace error type 1 time {}", item.time_ns / kNsPerSecond);
  if (item.time_ns != 0) appendf(out, ".{:09}", item.time_ns % kNsPerSecond);
  appendf(out, " cpu {} pid {} tid {} ip {} code {}: {}\n", static_cast<i32>(item.cpu), static_cast<i32>(item.pid),
          static_cast<i32>(item.tid), c_hex(item.from), code, words);
}

bool is_indented_by_target(const TraceItem& item) {
  using enum BranchKind;
  return item.trace_begins || item.kind == Call || item.kind == Syscall || item.kind == Interrupt ||
         (item.kind == Asynchronous && item.to != 0);
}

bool is_return(const TraceItem& item) {
  return item.kind == BranchKind::Return || item.kind == BranchKind::Sysret || item.kind == BranchKind::InterruptReturn;
}

// The labels, and their spelling, are perf's.
void append_trace_info_dump(Record record, std::string& out) {
  const std::optional<PtTraceInfo> info = parse_trace_info(record);
  if (!info) return;
  const auto row = [&](std::string_view label, const auto& value) { appendf(out, "\n  {:<19} {}", label, value); };
  row("PMU Type", info->pmu_type);
  row("Time Shift", info->clock.shift);
  row("Time Muliplier", info->clock.multiplier);
  row("Time Zero", info->clock.zero_ns);
  row("Cap Time Zero", int{info->clock.valid});
  row("TSC bit", c_hex(info->tsc_mask));
  row("NoRETComp bit", c_hex(info->noretcomp_mask));
  row("Have sched_switch", static_cast<u64>(info->switches));
  row("Snapshot mode", int{info->snapshot});
  row("Per-cpu maps", int{info->per_cpu});
  row("MTC bit", c_hex(info->mtc_mask));
  row("MTC freq bits", c_hex(info->mtc_period_mask));
  row("TSC:CTC numerator", info->tsc_ctc_numerator);
  row("TSC:CTC denominator", info->tsc_ctc_denominator);
  row("CYC bit", c_hex(info->cyc_mask));
  row("Max non-turbo ratio", info->max_nonturbo_ratio);
  row("Filter string len.", info->filter.size());
  row("Filter string", printable(info->filter));
}

void append_packet_dump(const Recording& recording, u64 position, TextPart& part) {
  const std::vector<AuxChunk>& chunks = recording.aux_chunks();
  const auto chunk = std::ranges::lower_bound(chunks, position, {}, &AuxChunk::position);
  if (chunk == chunks.end() || chunk->position != position) return;
  if (const Status dumped = dump_packets(recording, *chunk, part); !dumped) {
    appendf(part.text, ".  [{}]\n", printable(dumped.error().message));
  }
}

}  // namespace prof
