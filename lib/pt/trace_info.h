// What a decoder must know of how an Intel PT trace was made: the AUXTRACE_INFO and TIME_CONV records.
#pragma once

#include <optional>
#include <string>

#include "records/record.h"

namespace prof {

// The packet that decoding can start from.
inline constexpr std::string_view kPsbBytes = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

// From the TSC to perf's clock, with the constants of a ring's first page.
struct TscConversion {
  u64 shift = 0;  // below 64
  u64 multiplier = 0;
  u64 zero_ns = 0;
  bool valid = false;  // cap_user_time_zero

  u64 to_ns(u64 tsc) const {
    return zero_ns + (tsc >> shift) * multiplier + (((tsc & ((u64{1} << shift) - 1)) * multiplier) >> shift);
  }
  bool operator==(const TscConversion&) const = default;
};

struct PtTraceInfo {
  // The records that say which thread a CPU is running.
  enum class Switches : u64 { None = 0, Tracepoint = 1, OfTasks = 2, CpuWide = 3 };

  u32 pmu_type = 0;
  TscConversion clock;
  Switches switches = Switches::None;
  bool snapshot = false;
  bool per_cpu = false;
  // Where these terms are in the event's config.
  u64 tsc_mask = 0;
  u64 noretcomp_mask = 0;
  u64 mtc_mask = 0;
  u64 mtc_period_mask = 0;
  u64 cyc_mask = 0;
  // CPUID 0x15: EBX and EAX.
  u64 tsc_ctc_numerator = 0;
  u64 tsc_ctc_denominator = 0;
  u64 max_nonturbo_ratio = 0;
  std::string filter;  // as the kernel was given it
  bool has_event_trace = false;

  bool operator==(const PtTraceInfo&) const = default;
};

void encode_trace_info(const PtTraceInfo& info, Buffer& out);
// None for another record, another kind of trace, or a malformed one. What an older perf did not write is 0.
std::optional<PtTraceInfo> parse_trace_info(Record record);

void encode_time_conversion(const TscConversion& clock, Buffer& out);
std::optional<TscConversion> parse_time_conversion(Record record);

}  // namespace prof
