// Which events are those of AMD's instruction-based sampling (IBS).
#pragma once

#include <optional>
#include <string_view>

#include "records/abi.h"

namespace prof {

inline constexpr std::string_view kIbsOp = "ibs_op";
inline constexpr std::string_view kIbsFetch = "ibs_fetch";
inline constexpr u64 kIbsCountsOps = u64{1} << 19;  // ibs_op's cnt_ctl
inline constexpr u64 kAmdCycles = 0x76;
inline constexpr u64 kAmdRetiredOps = 0xc1;

// The config of the ibs_op event that stands in for this one when it is precise (forward_event_to_ibs).
inline std::optional<u64> forwarded_ibs_config(const Attr& attr) {
  if (attr.type == PERF_TYPE_HARDWARE && attr.config == PERF_COUNT_HW_CPU_CYCLES) return 0;
  if (attr.type == PERF_TYPE_RAW && attr.config == kAmdCycles) return 0;
  if (attr.type == PERF_TYPE_RAW && attr.config == kAmdRetiredOps) return kIbsCountsOps;
  return std::nullopt;
}

}  // namespace prof
