#include "pt/trace_info.h"

namespace prof {
namespace {

constexpr u32 kIntelPtTraceKind = 1;
constexpr u64 kTscBits = 64;

}  // namespace

void encode_trace_info(const PtTraceInfo& info, Buffer& out) {
  RecordEncoder record(out, kRecordAuxtraceInfo);
  record.u32(kIntelPtTraceKind);
  record.u32(0);
  for (const u64 word :
       {u64{info.pmu_type}, info.clock.shift, info.clock.multiplier, info.clock.zero_ns, u64{info.clock.valid},
        info.tsc_mask, info.noretcomp_mask, static_cast<u64>(info.switches), u64{info.snapshot}, u64{info.per_cpu},
        info.mtc_mask, info.mtc_period_mask, info.tsc_ctc_numerator, info.tsc_ctc_denominator, info.cyc_mask,
        info.max_nonturbo_ratio, u64{info.filter.size()}}) {
    record.u64(word);
  }
  if (!info.filter.empty()) record.padded_text(info.filter, sizeof(u64));
  record.u64(info.has_event_trace);
}

std::optional<PtTraceInfo> parse_trace_info(Record record) {
  Cursor in(record.body());
  if (record.type() != kRecordAuxtraceInfo || in.u32() != kIntelPtTraceKind) return std::nullopt;
  in.skip(sizeof(u32));
  PtTraceInfo info;
  info.pmu_type = static_cast<u32>(in.u64());
  info.clock = {in.u64(), in.u64(), in.u64(), in.u64() != 0};
  info.tsc_mask = in.u64();
  info.noretcomp_mask = in.u64();
  const u64 switches = in.u64();
  info.snapshot = in.u64() != 0;
  info.per_cpu = in.u64() != 0;
  if (in.overran() || info.clock.shift >= kTscBits || switches > static_cast<u64>(PtTraceInfo::Switches::CpuWide))
    return std::nullopt;
  info.switches = static_cast<PtTraceInfo::Switches>(switches);

  info.mtc_mask = in.u64();
  info.mtc_period_mask = in.u64();
  info.tsc_ctc_numerator = in.u64();
  info.tsc_ctc_denominator = in.u64();
  info.cyc_mask = in.u64();
  info.max_nonturbo_ratio = in.u64();
  const u64 filter_size = in.u64();
  if (filter_size > in.remaining()) return std::nullopt;
  if (filter_size != 0) info.filter = in.padded_text(round_up(filter_size + 1, sizeof(u64)));
  info.has_event_trace = in.u64() != 0;
  return info;
}

void encode_time_conversion(const TscConversion& clock, Buffer& out) {
  RecordEncoder record(out, kRecordTimeConv);
  record.u64(clock.shift);
  record.u64(clock.multiplier);
  record.u64(clock.zero_ns);
  record.zeros(2 * sizeof(u64));  // for a counter of fewer than 64 bits
  record.u8(clock.valid);
}

std::optional<TscConversion> parse_time_conversion(Record record) {
  Cursor in(record.body());
  TscConversion clock{in.u64(), in.u64(), in.u64(), true};
  if (record.type() != kRecordTimeConv || in.overran() || clock.shift >= kTscBits) return std::nullopt;
  // The first layout ended here, and was written only when the constants held.
  in.skip(2 * sizeof(u64));
  if (in.remaining() != 0) clock.valid = in.u8() != 0;
  return clock;
}

}  // namespace prof
