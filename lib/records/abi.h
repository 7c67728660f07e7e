// The parts of the perf_event and perf.data interfaces that the build machine's kernel headers may lack.
#pragma once

#include <linux/perf_event.h>

#include "base/types.h"

namespace prof {

using Attr = perf_event_attr;

// perf 6.1 refuses a file whose attrs are longer than this, whatever the extra bytes hold.
inline constexpr u32 kStoredAttrSize = 128;
static_assert(sizeof(Attr) >= kStoredAttrSize, "prof needs the headers of Linux 5.13 or later to build");

inline constexpr u64 kFormatLost = 1U << 4;
inline constexpr u64 kBranchCounters = 1U << 19;
inline constexpr u64 kKnownSampleFields = (1U << 25) - 1;
inline constexpr u64 kKnownReadFormat = (1U << 5) - 1;

// In a call chain: what follows is a cookie, and the user frames come in a later record.
inline constexpr u64 kContextUserDeferred = ~u64{640} + 1;
constexpr bool is_context_marker(u64 entry) { return entry >= static_cast<u64>(PERF_CONTEXT_MAX); }

// Below 64 a record comes from the kernel; from 64 it comes from the recorder, and has no sample id.
enum RecordType : u32 {
  kRecordAuxOutputHwId = 21,
  kRecordDeferredChain = 22,
  kFirstToolRecord = 64,
  kRecordAttr = 64,
  kRecordEventType = 65,
  kRecordTracingData = 66,
  kRecordBuildId = 67,
  kRecordFinishedRound = 68,
  kRecordIdIndex = 69,
  kRecordAuxtraceInfo = 70,
  kRecordAuxtrace = 71,
  kRecordEventUpdate = 78,
  kRecordTimeConv = 79,
  kRecordFeature = 80,
  kRecordCompressed = 81,
  kRecordFinishedInit = 82,
  kRecordCompressed2 = 83,
};

inline bool is_dummy(const Attr& attr) { return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY; }

// cpu-clock and task-clock, whose periods are nanoseconds.
inline bool is_clock(const Attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

}  // namespace prof
